"""Least-squares TD(lambda): solve for the weights at which the TD updates seen so far would cancel."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from tabgym.agents.core.rule import Rule
from tabgym.agents.prediction.base import act
from tabgym.agents.prediction.features import (
    add_features,
    add_to_trace,
    drop_faded,
    eligible,
    entry,
    n_eligible,
)
from tabgym.agents.prediction.linear import LinearPredictionAgent, Tables
from tabgym.inference.projection import are_disjoint, visited_basis
from tabgym.planners.linalg.sparse_weights import sparse_weights
from tabgym.support import checks
from tabgym.support.arrays import Floats, segment_ids
from tabgym.support.jit import inline
from tabgym.support.streams import Stream

LARGEST_DIRECT = 300
"""Up to so many weights, a dense solver is quicker than iterating."""
LSQR_SOLVED = 5
"""SciPy's last code for a solution. Higher ones say that the system is ill-conditioned."""


class Sums(NamedTuple):
    """A = sum_t z_t (phi(s_t) - gamma phi(s_t+1))' is kept as `by_state.T @ phi`, so a step is O(d), not O(d^2)."""

    by_state: Floats
    """It has no rows at lam = 0, where A follows from the counts."""
    b: Floats
    visits: Floats


@inline
def update(
    t: Tables, s: int, a: int, r: float, s2: int, terminated: bool, truncated: bool, rng: Stream
) -> None:
    """Add the transition to A and b."""
    by_state, b, visits = t.memory
    discount = 0.0 if terminated else t.gamma
    decay = 0.0 if terminated or truncated else t.gamma * t.lam
    visits[s] += 1
    ratio = t.ratios[s, a]
    if not len(by_state):
        add_features(t.phi, s, r * ratio, b)
        return
    for i in range(t.phi.values.shape[1]):
        add_to_trace(t.trace, t.live, *entry(t.phi, s, i))
    for i in range(n_eligible(t.trace, t.live)):
        j = eligible(t.live, i)
        z = ratio * t.trace[j]
        by_state[s, j] += z
        by_state[s2, j] -= discount * z
        b[j] += r * z
        t.trace[j] = decay * z if abs(z) > t.least_trace else 0.0
    drop_faded(t.trace, t.live)


class LSTD(LinearPredictionAgent):
    """Least-squares TD(lambda), which has no step size.

    On one-hot features at `lam=0` it gives the empirical model's values. Where the data leave the weights
    undetermined, it takes those of least norm.

    Example:
        >>> features = np.vander(np.arange(21), 2)  # a slope and a constant
        >>> agent = tg.agents.LSTD(gym.make("tabgym/RandomWalk-v0"), features=features, seed=0)
        >>> agent.learn(1_000_000).weights.round(1).tolist()
        [0.1, -1.0]
    """

    rule = Rule(act, update)
    can_diverge = False

    def __init__(
        self, env: gym.Env[Any, Any], policy: Any = None, *, lam: float = 0.0, **options: Any
    ) -> None:
        super().__init__(env, policy, lam=lam, **options)
        n_states, d = self.features.shape
        rows = n_states if self.tables.lam else 0
        checks.memory(f"LSTD with traces on {n_states:,} states and {d:,} features", 8 * rows * d)
        self.remember(Sums(np.zeros((rows, d)), np.zeros(d), np.zeros(n_states)))
        self._solved = 0, np.zeros(d)

    @property
    def weights(self) -> Floats:
        if self._solved[0] != self.steps:
            self._solved = self.steps, self._solve()
        return self._solved[1].copy()

    def _solve(self) -> Floats:
        by_state, b, visits = self.tables.memory
        features = self.features
        if not sp.issparse(features):
            basis = visited_basis(features, visits)
        elif are_disjoint(features):
            squares = visits @ features**2
            scale = 1 / np.sqrt(np.where(squares > 0, squares, np.inf))
            basis = sp.diags_array(scale).tocsc()[:, squares > 0]
        else:  # an orthogonal basis would be dense
            A = (sp.csr_array(by_state) if len(by_state) else self._differences() @ features).T @ features
            return sparse_weights(features, visits, A, b, A.dot)
        phi = features @ basis
        A = (by_state @ basis if len(by_state) else self._differences() @ phi).T @ phi
        return np.asarray(basis @ _least_squares(A, b @ basis))

    def _differences(self) -> Any:
        """The sparse (S, S) matrix that gives `by_state` when it multiplies the features, at lam = 0."""
        counts, (n_states, n_actions) = self.counts(), self.task.available.shape
        pairs = segment_ids(counts.offsets)
        states, mass = pairs // n_actions, counts.times * self.tables.ratios.ravel()[pairs]
        moves = sp.csr_array((mass * ~counts.terminated, (counts.next_state, states)), (n_states, n_states))
        return sp.diags_array(np.bincount(states, mass, n_states)) - self.gamma * moves


def _least_squares(A: Any, b: Floats) -> Floats:
    """The solution of least norm. A large system is iterated to working precision, unless that stalls."""
    if sp.issparse(A) and len(b) > LARGEST_DIRECT:
        x, reason = lsqr(A, b, atol=0, btol=0, conlim=0, iter_lim=4 * len(b))[:2]
        if reason <= LSQR_SOLVED:
            return np.asarray(x)
    checks.memory(f"solving for {len(b):,} weights", 24 * len(b) ** 2)
    return np.asarray(np.linalg.lstsq(A.toarray() if sp.issparse(A) else A, b)[0])
