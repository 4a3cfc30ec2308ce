import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tabgym as tg
from tabgym.agents import Decay
from tabgym.agents.core.schedules import catch_up, nth_value, step_size, value_at
from tabgym.support.streams import new_stream
from tests.agents.replay import GAMMA


@pytest.mark.parametrize(
    ("choose", "amount", "expected"),
    [
        (tg.agents.epsilon_greedy, 0.3, [0.45, 0, 0.1, 0.45]),
        (tg.agents.softmax, 1 / np.log(2), [0.4, 0, 0.2, 0.4]),
    ],
)
def test_exploration_breaks_ties_evenly_and_skips_unavailable_actions(choose, amount, expected):
    q, rng = np.array([[1, -np.inf, 0, 1]]), new_stream(0)
    shares = np.bincount([choose(q, 0, amount, rng) for _ in range(20_000)]) / 20_000
    np.testing.assert_allclose(shares, expected, atol=0.012)
    assert shares[1] == 0


@pytest.mark.parametrize(
    ("schedule", "formula"),
    [
        (0.1, lambda t: 0.1),
        ("1/t", lambda t: 1 / t),
        ("1/t^0.8", lambda t: t**-0.8),
        ("rescaled-linear", lambda t: 1 / (1 + (1 - GAMMA) * t)),
        (Decay(0.5, 0.5, 10, 0.02), lambda t: max(0.5 / np.sqrt(1 + (t - 1) / 10), 0.02)),
    ],
)
def test_step_sizes(schedule, formula):
    decay = step_size(schedule, GAMMA)
    for t in range(1, 10_000):
        assert abs(value_at(decay, t) / formula(t) - 1) < 1e-11
    assert value_at(decay, 10**9) == pytest.approx(formula(10**9), rel=1e-12)


COUNTS = st.lists(st.integers(1, 10**4) | st.integers(1, 10**13) | st.floats(1, 200), max_size=20)


@given(st.floats(0.01, 8), st.floats(1e-3, 1e6), COUNTS)
def test_any_decay_follows_its_formula(power, delay, counts):
    decay = Decay(1.0, power, delay)
    rate = step_size(decay, 1)
    for n in [*range(1, 200), *counts]:
        assert abs(value_at(rate, n) / (1 + (n - 1) / delay) ** -power - 1) < 1e-11
        assert value_at(decay, n) == pytest.approx(value_at(rate, n), rel=1e-11, abs=0)


@given(st.floats(0.01, 1), st.floats(0, 1), st.floats(0.5, 1e7), COUNTS)
def test_a_linear_schedule_moves_to_its_end_and_stays(start, end, duration, counts):
    rate = step_size(tg.agents.LinearDecay(start, end, duration, by="visits"), 1)
    for n in counts:
        assert value_at(rate, n) == pytest.approx(np.interp(n - 1, [0, duration], [start, end]), abs=1e-12)
    assert (value_at(rate, 1), value_at(rate, int(duration) + 3)) == (start, end)


@given(st.floats(1e-7, 0.99), st.sampled_from([0, 0.01]), COUNTS)
def test_an_exponential_schedule_stays_positive_and_follows_its_formula(shrink, floor, counts):
    rate = step_size(tg.agents.ExponentialDecay(0.9, 1 - shrink, floor, by="visits"), 1)
    for n in counts:
        assert 0 < value_at(rate, n) == pytest.approx(max(0.9 * (1 - shrink) ** (n - 1), floor), abs=1e-13)


@pytest.mark.parametrize("epsilon", [0, 0.2, 1])
@pytest.mark.parametrize("width", [1, 3, 7])
def test_epsilon_greedy_adds_an_even_share_to_each_action(epsilon, width):
    q, rng = -np.abs(np.arange(width)[None] - width // 2.0), new_stream(0)
    shares = np.bincount(
        [tg.agents.epsilon_greedy(q, 0, epsilon, rng) for _ in range(20_000)], minlength=width
    )
    expected = epsilon / width + (1 - epsilon) * (q[0] == 0)
    np.testing.assert_allclose(shares / 20_000, expected, atol=0.012 * (epsilon > 0))


def test_a_restored_agent_follows_the_stored_schedule(tmp_path):
    def new(**settings):
        return tg.agents.QLearning(tg.envs.EpisodicEnv(tg.problems.river_swim()), seed=0, **settings)

    agent = new().learn(100)
    agent.alpha = Decay(0.5, 0.9)
    agent.save(tmp_path / "agent.npz")
    restored = new().restore(tmp_path / "agent.npz")
    np.testing.assert_array_equal(restored.learn(500).q, agent.learn(500).q)


def test_a_copied_agent_takes_a_second_timed_schedule():
    agent = tg.agents.SARSA(tg.envs.EpisodicEnv(tg.problems.river_swim()), seed=0).learn(100)
    twin = copy.deepcopy(agent)
    agent.alpha = twin.alpha = tg.agents.LinearDecay(0.5, 0.1, 1000)
    np.testing.assert_array_equal(twin.learn(100).q, agent.learn(100).q)


def test_a_count_below_one_reads_the_first_value():
    assert [nth_value(step_size("1/t", 1), n) for n in (0, -5)] == [1, 1]


@pytest.mark.parametrize("by", ["visits", "steps"])
@pytest.mark.parametrize("duration", [5e-324, 1e-300, 1e-290, 0.3])
def test_a_schedule_shorter_than_one_step_jumps_to_its_end(duration, by):
    rate = step_size(tg.agents.LinearDecay(0.25, 0.75, duration, by), 1)
    assert [nth_value(rate, n) for n in (1, 2, 3, 100, 10**9, 10**14)] == [0.25] + [0.75] * 5


def test_a_changed_schedule_follows_its_new_formula():
    assert value_at(step_size("1/t", 1)._replace(start=0.5, power=2.0), 4) == 0.5 / 16
    assert value_at(step_size(0.1, 1)._replace(start=0.3), 4) == 0.3
    timed = step_size(Decay(by="steps"), 1)
    catch_up(timed, steps=3, episodes=0)
    assert (value_at(timed._replace(power=2.0), 1), value_at(timed, 1)) == (1 / 16, 1 / 4)
