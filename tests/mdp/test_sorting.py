import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tabgym as tg
from tabgym.mdp.outcomes import COMPILED_FROM, group_by_pair
from tabgym.mdp.sorting import SHORT_PAIR, sort_within_pairs


@pytest.mark.parametrize("kind", ["float64", "float32", ">f8", "int64"])
def test_compiled_grouping_is_a_stable_sort(kind):
    rng = np.random.default_rng(0)
    state, action, to = rng.integers(0, [500, 3, 500], (COMPILED_FROM, 3)).T
    columns = to, rng.random(len(to)), (100 * rng.normal(size=len(to))).astype(kind), to % 2 == 0
    order = np.lexsort((action, state))
    offsets, *grouped = group_by_pair(500, 3, state, action, *columns)
    assert np.array_equal(offsets, np.searchsorted((3 * state + action)[order], np.arange(1501)))
    for found, column in zip(grouped, columns, strict=True):
        assert np.array_equal(found, column[order])


@pytest.mark.parametrize("bad", [-1, 500, 2**32])
def test_a_large_shuffled_table_names_a_next_state_out_of_range(bad):
    state = np.random.default_rng(0).integers(500, size=COMPILED_FROM)
    outcomes = group_by_pair(500, 1, state, 0, np.r_[bad, state[1:]], 1.0, 0.0)
    with pytest.raises(tg.ModelError, match=f"the next state {bad}:"):
        tg.MDP(500, 1, outcomes, gamma=0.9)


@given(st.integers(0, 10**6), st.sampled_from([3, 2**31 - 1]))
def test_rows_are_sorted_within_short_and_long_pairs(seed, n_states):
    rng = np.random.default_rng(seed)
    sizes = rng.permutation([0, 1, 2, 5, SHORT_PAIR, SHORT_PAIR + 1, 150])
    n, pair = sizes.sum(), np.repeat(np.arange(len(sizes)), sizes)
    to, ended = rng.integers(n_states, size=n, dtype=np.int32), rng.random(n) < 0.5
    probability, reward = rng.random(n), rng.choice([-1.0, 2.0], n)
    order = np.lexsort((probability, ended, reward, to, pair))
    expected = [column[order] for column in (to, probability, reward, ended)]
    sort_within_pairs(np.r_[0, sizes.cumsum()], to, probability, reward, ended)
    np.testing.assert_equal([to, probability, reward, ended], expected)
