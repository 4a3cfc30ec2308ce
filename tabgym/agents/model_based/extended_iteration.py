"""Extended value iteration: the best reward per step over all models within an L1 ball of an estimate."""

import math
from typing import NamedTuple

import numpy as np

from tabgym.mdp.outcomes import Outcomes
from tabgym.support.arrays import Bools, Floats, Ints
from tabgym.support.jit import borrow, kernel
from tabgym.support.pacing import ENTRIES_PER_CALL


class Ball(NamedTuple):
    """The outcomes by the state that they lead to. The extra state S stands for the start of a new episode."""

    offsets: Ints
    pair: Ints
    probability: Floats
    movable: Floats
    """By pair: how much probability may be moved, which is half the radius."""
    reward: Floats
    states: Bools
    start: Floats


def extended_value_iteration(
    model: Outcomes, reward: Floats, radius: Floats, states: Bools, starts: Ints, accuracy: float
) -> tuple[Floats, bool]:
    """Relative action values, and whether their greedy policy is within `accuracy` of the best gain.

    `reward` and `radius` are (S, A); a pair without outcomes needs a radius of 2. Probability may be moved to any of
    `states`. A terminating outcome leads to a state drawn in proportion to `starts`.
    """
    movable = np.minimum(radius.ravel() / 2, 1)
    incoming = _by_arrival(model, movable, len(states))
    ball = Ball(*incoming, movable, reward.ravel(), states, starts / starts.sum())
    reached = np.flatnonzero(np.diff(ball.offsets))
    u = np.zeros(len(states) + 1)
    q = np.empty(reward.size)
    sweeps = min(1 + ENTRIES_PER_CALL // (len(ball.pair) + q.size), 1000)
    # The iteration always ends, but with tiny radii on a periodic model only after very many sweeps.
    for _ in range(0, 10_000 + int(100 / accuracy), sweeps):
        if converged := _iterate(ball, reached, u, q, sweeps, accuracy):
            break
    return q.reshape(reward.shape), converged


@kernel
def _by_arrival(model: Outcomes, movable: Floats, n_states: int) -> tuple[Ints, Ints, Floats]:
    """The first fields of a `Ball`, by a counting sort. It leaves out the pairs whose probability may all be moved.

    The radii grow with the number of states, so on a large model that is nearly every pair.
    """
    ends = np.zeros(n_states + 3, np.int64)
    for pair in range(len(movable)):
        for row in range(model.offsets[pair], model.offsets[pair + 1] if movable[pair] < 1 else 0):
            ends[2 + (n_states if model.terminated[row] else model.next_state[row])] += 1
    for state in range(1, len(ends)):
        ends[state] += ends[state - 1]
    pairs, probability = np.empty(ends[-1], np.int64), np.empty(ends[-1])
    for pair in range(len(movable)):
        for row in range(model.offsets[pair], model.offsets[pair + 1] if movable[pair] < 1 else 0):
            slot = 1 + (n_states if model.terminated[row] else model.next_state[row])
            pairs[ends[slot]], probability[ends[slot]] = pair, model.probability[row]
            ends[slot] += 1
    return ends[:-1], pairs, probability


@kernel
def _iterate(ball: Ball, reached: Ints, u: Floats, q: Floats, sweeps: int, accuracy: float) -> bool:
    to_move = np.empty_like(q)
    b, u, q = borrow((ball, u, q))
    n_states = len(b.states)
    n_actions = len(q) // n_states
    for _ in range(sweeps):
        best_value, u[n_states] = -math.inf, 0.0
        for state in range(n_states):
            u[n_states] += b.start[state] * u[state]
            best_value = max(best_value, u[state]) if b.states[state] else best_value
        # The most favourable model moves all that it may to the best state, taking it from the worst ones first.
        for pair in range(len(q)):
            q[pair], to_move[pair] = b.reward[pair] + b.movable[pair] * best_value, b.movable[pair]
        for state in reached[np.argsort(u[reached])]:
            for i in range(b.offsets[state], b.offsets[state + 1]):
                moved = min(b.probability[i], to_move[b.pair[i]])
                to_move[b.pair[i]] -= moved
                q[b.pair[i]] += (b.probability[i] - moved) * u[state]
        least, most = math.inf, -math.inf
        for state in range(n_states):
            if b.states[state]:
                best = -math.inf
                for action in range(n_actions):
                    best = max(best, q[state * n_actions + action])
                least = min(least, best - u[state])
                most = max(most, best - u[state])
                u[state] = best - best_value
        if most - least < accuracy:
            return True
    return False
