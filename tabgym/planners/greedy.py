"""Greedy policies at gamma = 1, where the argmax of exact action values may never reach the reward."""

import numpy as np

from tabgym.mdp.outcomes import Outcomes
from tabgym.planners.core.approach import approach, attach_cheapest
from tabgym.planners.core.endings import classify_pairs
from tabgym.planners.core.graphs import end_components
from tabgym.planners.core.table import Table, first_pairs, make_table
from tabgym.support.arrays import Bools, Floats, Ints, reduce_rows

TIE = 1e-12
"""Action values that differ by less than this share of their size count as equal."""


def greedy_policy(q: Floats, outcomes: Outcomes, parts: int = 1) -> Ints:
    """The policy closest to the argmax of `q` that ends its episodes, or is right to stay on a loop.

    Ties are broken towards an end. Where the best actions never end, the action with the smallest gap leads
    out. A loop without rewards is worth 0, so it is left only by an action that is valued above that.

    Args:
        q: (S, A) action values, with -inf where an action is unavailable.
        outcomes: The true or an empirical table. A pair without outcomes counts as one that may end.
        parts: How many separate models of equal size the table holds. Each gets the policy that it would alone.

    Returns:
        (S,) actions.
    """
    q = np.asarray(q, float)
    offsets, to = outcomes[:2]
    if q.ndim != 2 or len(offsets) != q.size + 1 or to.max(initial=0) >= len(q):
        raise ValueError(f"q has shape {q.shape}, which does not fit a table of {len(offsets) - 1} pairs")
    table = _table(outcomes, q)
    ends, free, _ = classify_pairs(outcomes)
    usable = np.isfinite(q)
    hopeless = ~reduce_rows(np.logical_or, usable)
    best = reduce_rows(np.maximum, q)[:, None]
    gap = np.subtract(best, q, out=np.full(q.shape, np.inf), where=usable)
    tied = usable & (gap <= TIE * np.abs(best))
    policy, stuck = approach(table, tied.ravel(), ends)
    if (stuck := stuck & ~hopeless).any():
        label, inside = end_components(table, usable.ravel() & free)
        loops = inside.reshape(q.shape)
        # Staying gives up all that the best action promises. Among the loop's actions the best one is used.
        loop_action = np.where(loops, q, -np.inf).argmax(1)
        stays = loops & (loop_action[:, None] == np.arange(q.shape[1]))
        end_cost = np.where(stays, np.maximum(best, 0), np.where(ends.reshape(q.shape), gap, np.inf))
        waiting = stuck.copy()
        attach_cheapest(table, policy, stuck, gap.ravel(), end_cost.ravel())
        # A loop's states stay together, or they could pass the agent out of it and back for ever.
        scale = np.abs(q).reshape(parts, -1).max(1, where=usable.reshape(parts, -1), initial=0)
        content = waiting & loops.any(1) & (best[:, 0] <= TIE * scale.repeat(len(q) // parts))
        staying = content & np.isin(label, label[content & inside[policy]])
        policy[staying] = (first_pairs(table) + loop_action)[staying]
    actions: Ints = policy - first_pairs(table)
    actions[stuck] = q[stuck].argmax(1)
    has_outcomes = (offsets[1:] > offsets[:-1]).reshape(q.shape)
    actions[hopeless] = has_outcomes[hopeless].argmax(1)
    return actions


def free_loops(outcomes: Outcomes, allowed: Bools) -> tuple[Ints, Bools]:
    """The largest sets of states in which the `allowed` (S, A) pairs can stay for ever without rewards.

    Returns:
        (S,) labels, which only the states of one set share, and (S, A) the pairs that stay inside.
    """
    free = classify_pairs(outcomes).free & allowed.ravel()
    label, inside = end_components(_table(outcomes, np.zeros(allowed.shape)), free)
    return label, inside.reshape(allowed.shape)


def _table(outcomes: Outcomes, q: Floats) -> Table:
    offsets, to, probability, _, terminated = outcomes
    pairs = np.arange(0, q.size + 1, q.shape[1])
    weight = np.where(terminated, 0.0, probability)
    return make_table(pairs, offsets.astype(np.int64), to.astype(np.uint32), weight, q.flatten(), 1.0, True)
