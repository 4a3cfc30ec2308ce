"""What the graph alone decides at gamma = 1: which loops are free, and which states are hopeless.

A *free* pair pays nothing and never ends. An agent may stay in an end component of free pairs for ever, which
is worth 0. A state is *hopeless* if no policy is sure to end or to come to such a component. Every loop that
is left to it then has a cost, so its value is -inf.
"""

from typing import NamedTuple

import numpy as np

from tabgym.errors import ConvergenceError
from tabgym.mdp.model import MDP
from tabgym.planners.core import graphs
from tabgym.planners.core.approach import almost_sure, head_for, search_backwards
from tabgym.planners.core.bellman import backed_up
from tabgym.planners.core.endings import classify_pairs, name_states
from tabgym.planners.core.search import Search
from tabgym.planners.core.solution import Solution, actions_of, make_solution
from tabgym.planners.core.table import Table, first_pairs, without_moves
from tabgym.planners.undiscounted.stopping import EndlessLoop, Stopping
from tabgym.support.arrays import Bools, Floats, Ints

LEAST_COST = 1e-7
"""A loop with both gains and losses is costly if its mean cost is this share of its largest reward."""


class Reduced(NamedTuple):
    """A model whose values are all finite, unless a loop pays.

    Attributes:
        mdp: The model itself.
        table: Its table, in which hopeless states are terminal and pairs that may enter them are unavailable.
        ends: Whether each pair may end the episode.
        free: Whether each pair is free.
        label, inside: The end components of the free pairs.
        hopeless: Whether each state is hopeless.
        fallback: A policy that is sure to end or to come to a free end component.
    """

    mdp: MDP
    table: Table
    ends: Bools
    free: Bools
    label: Ints
    inside: Bools
    hopeless: Bools
    fallback: Ints

    def solution(self, v: Floats, policy: Ints, bound: float, rounds: int, name: str) -> Solution:
        """The model's solution, from the values and the policy of the reduced table."""
        q = backed_up(self.table, v)
        q.reshape(self.mdp.available.shape)[np.flatnonzero(self.hopeless)] = -np.inf
        return make_solution(self.mdp, self.values(v), q, self.actions(policy), bound, rounds, name)

    def with_stops(self) -> Stopping:
        """The table with the option to stop wherever the agent could stay on a free loop."""
        can_stay = self.inside.reshape(self.mdp.available.shape).any(1)
        return Stopping(self.table, self.ends, np.where(can_stay, 0, -np.inf))

    def loop_pairs(self) -> Ints:
        """For each state of a free end component, a pair that stays in it."""
        return graphs.best_pairs(self.table, self.inside.astype(float))

    def values(self, v: Floats) -> Floats:
        """The reduced table's values as the model's."""
        return np.where(self.hopeless, -np.inf, v)

    def actions(self, policy: Ints) -> Ints:
        """The reduced table's policy as the model's. In a hopeless state any available action will do."""
        actions = actions_of(self.mdp, policy)
        actions[self.hopeless] = self.mdp.available[np.flatnonzero(self.hopeless)].argmax(1)
        return actions


def reduced(mdp: MDP, table: Table) -> Reduced:
    """Find the free loops and remove the hopeless states."""
    allowed = table.reward > -np.inf
    ends, free, _ = classify_pairs(mdp.outcomes)
    ends &= allowed
    label, inside = graphs.end_components(table, free)
    goals, safe, fallback = ends | inside, allowed.copy(), first_pairs(table)
    entries = graphs.predecessors(table, allowed)
    hopeless = np.zeros(table.n_states, bool)
    if search_backwards(table, table.n_states, entries, safe, goals) < table.n_states:
        almost_sure(table, entries, safe, goals)
        hopeless = entries.counts < 0
    head_for(table, entries.counts, safe, goals, fallback)
    if hopeless.any():
        _require_costly_loops(mdp, table, allowed & ~ends & np.repeat(hopeless, mdp.n_actions))
        last = first_pairs(table)[hopeless]
        reward = np.where(safe, table.reward, -np.inf)
        reward[last] = 0
        table = without_moves(table.with_rewards(reward), np.repeat(hopeless, mdp.n_actions) | ~safe)
        ends &= safe
        ends[last] = True
        free &= safe
        fallback[hopeless] = last
    return Reduced(mdp, table, ends, free, label, inside, hopeless, fallback)


def unbounded(mdp: MDP, loop: EndlessLoop, gains: str = "gain") -> ConvergenceError:
    """The error for a loop that leaves the total reward without a finite limit."""
    return ConvergenceError(
        f"at gamma = 1 the total reward has no limit: a policy can stay among {name_states(mdp, loop.states)} "
        f"and {gains} for ever. Use a gamma below 1, a horizon, or average_reward"
    )


def _require_costly_loops(mdp: MDP, table: Table, pairs: Bools) -> None:
    """Raise unless every loop of these pairs has a negative mean reward."""
    if not (table.reward[pairs] > 0).any():
        return
    label, inside = graphs.end_components(table, pairs)
    component = label[graphs.owners(table)]
    largest = np.zeros(table.n_states)
    np.maximum.at(largest, component[inside], table.reward[inside])
    inside &= largest[component] > 0
    # With a bonus per step, a loop that does not cost is one that pays, and policy iteration finds that.
    reward = np.full(len(inside), -np.inf)
    reward[inside] = table.reward[inside] / largest[component[inside]] + LEAST_COST
    problem = Stopping(table.with_rewards(reward), np.zeros(len(inside), bool), np.zeros(table.n_states))
    try:
        problem.improve(Search(problem.table, 0.0))
    except EndlessLoop as loop:
        raise unbounded(mdp, loop, "collect rewards that make up for its costs") from None
