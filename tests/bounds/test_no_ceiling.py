"""Bounds on costs that have no limit, against a closed form."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabgym.bounds.confidence import Rows
from tabgym.bounds.envelope import Envelope
from tabgym.bounds.sweeps import MEAN, Side


def corridor_bounds(length, radii):
    """One learner per radius, each of which has only ever seen state s lead to s + 1 at a cost of 1."""
    n, radius = len(radii), np.repeat(radii, length)
    following = np.tile(np.arange(1, length + 1, dtype=np.uint32), n)
    ones = np.ones(n * length)
    rows = Rows(np.arange(n * length + 1), following, ones, ones.copy(), radius, np.exp(-radius))
    envelope = Envelope(Side(MEAN, 1.0, 1.0, 0.0, 0.0, math.inf, math.inf, 1e-9), (n, length, 1))
    envelope.solve(rows, np.ones((1, length, 1)), np.zeros(n), np.ones(n, bool))
    return envelope.v[:, 0]


def restarting_cost(length, radius):
    """The expected steps to the end, if each leads back to the start with probability 1 - exp(-radius)."""
    return np.exp(radius * np.arange(1, length + 1)).sum()


@given(st.integers(1, 60), st.lists(st.floats(1e-6, 0.15), min_size=1, max_size=3))
def test_the_bound_on_a_corridor_is_its_cost_with_restarts(length, radii):
    found = corridor_bounds(length, radii)
    for bound, radius in zip(found, radii, strict=True):
        assert restarting_cost(length, radius) <= bound <= 1.02 * restarting_cost(length, radius)
    assert found[-1] == corridor_bounds(length, radii[-1:])[0]


def test_a_learner_with_too_little_data_has_no_bound_and_leaves_the_others_theirs():
    assert restarting_cost(50, 1.0) > 1e20
    assert corridor_bounds(50, [1.0, 0.01]) == pytest.approx([math.inf, restarting_cost(50, 0.01)], rel=0.02)
