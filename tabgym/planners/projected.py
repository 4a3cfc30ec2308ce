"""Where TD(lambda) with linear features converges: the fixed point of the projected Bellman operator."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import scipy.sparse as sp

from tabgym.errors import ConvergenceError
from tabgym.inference.projection import feature_table, visited_basis
from tabgym.inference.regression.whitening import whitener
from tabgym.mdp.model import MDP
from tabgym.planners.core.endings import ending_probabilities
from tabgym.planners.core.graphs import closed_classes
from tabgym.planners.core.policies import checked_policy, policy_chain
from tabgym.planners.core.table import table_of
from tabgym.planners.hardness.reachability import reachable_states
from tabgym.planners.linalg.elimination import band_width
from tabgym.planners.linalg.linear import System, matrix_of
from tabgym.planners.linalg.markov import LongRun
from tabgym.support import checks
from tabgym.support.arrays import Bools, Floats

SPARSE_BELOW = 1 / 16
"""Features count as sparse if every state has less than this share of them. Whole rows are vectorised."""
SHIFT = 1e-12
"""Added to the diagonal of scaled equations, so that those of dependent features can be factored."""
GRAM_SHIFT = 1e-10
"""The same for a Gram matrix that is inverted twice, which leaves noise of (rounding / shift)^2."""
NOISE, SOLVED = 1e-12, 1e-6
"""Iteration aims at the first residual, and has failed above the second. Both are shares of the right side."""

Operator = Callable[[Floats], Floats]


def projected_fixed_point(
    mdp: MDP,
    policy: Any,
    features: Any,
    lam: float = 0.0,
    time_limit: int | None = None,
    behaviour: Any = None,
) -> Floats:
    """The weights at which `LSTD`, `LinearTD` and `TDC` settle. The values are `features @ weights`.

    They solve E[z (r + gamma phi' w - phi w)] = 0 for the trace z, with states weighted as episodes from the
    start visit them.

    Args:
        mdp: The model.
        policy: The policy to evaluate: (S,) actions, (S, A) probabilities, or None for the uniform policy.
        features: An (S, d) table with each state's features, dense or sparse.
        lam: The traces decay by gamma * lam per step.
        time_limit: The env's time limit, if it has one. It changes how often states are visited.
        behaviour: The policy that visits the states, if it is not `policy`: "uniform", actions or probabilities.

    Returns:
        The (d,) weights; those of least norm, if the features leave them undetermined.

    Example:
        >>> features = np.vander(np.arange(21), 2)  # a slope and a constant
        >>> tg.planners.projected_fixed_point(tg.problems.random_walk(), None, features).round(6).tolist()
        [0.1, -1.0]
    """
    table = table_of(mdp)
    lam = checks.number("lam", lam, 0, 1)
    policy = followed = checked_policy(mdp, policy)[0]
    if isinstance(behaviour, str):
        checks.choice("behaviour", behaviour, ["uniform"])
    if behaviour is not None:
        followed = checked_policy(mdp, None if isinstance(behaviour, str) else behaviour)[0]
    chain = policy_chain(table, policy)
    phi = checked_features(features, mdp.n_states)
    reached = reachable_states(mdp, followed)
    if mdp.gamma == 1 and _count_loops(chain, _ending(mdp, policy), reached):
        raise ConvergenceError("at gamma = 1 every episode must end, but under this policy some never do")
    P, fading = sp.diags_array(1.0 * reached) @ matrix_of(chain), mdp.gamma * lam
    walk = policy_chain(table, followed)
    width = band_width(chain)
    if time_limit is None:
        visits = _visits(mdp, walk, _ending(mdp, followed), reached)
        credit = _credit(visits, fading * P, width) if fading else sp.diags_array(visits).dot
    else:
        steps = checks.integer("time_limit", time_limit, 1)
        visits, credit = _within(steps, mdp.start, matrix_of(walk).T.tocsr(), fading * P)
    rewards = credit(chain.reward)
    if not sp.issparse(phi):
        basis = visited_basis(phi, visits)
        phi = phi @ basis
        A = phi.T @ credit(phi - mdp.gamma * (P @ phi))
        return np.asarray(basis @ np.linalg.lstsq(A, rewards @ phi)[0])

    def product(weights: Floats) -> Floats:
        v = phi @ weights
        return np.asarray(credit(v - mdp.gamma * (P @ v)) @ phi)

    # Traces make A dense. One-step TD with this discount is sparse and close to it, and exact at lam = 0 and 1.
    discount = (mdp.gamma - fading) / (1 - fading) if fading < 1 else 0.0
    weighted = phi.T.tocsr() @ sp.diags_array(visits)
    near = weighted @ phi - discount * (weighted @ P @ phi)
    return sparse_weights(phi, visits, near, rewards @ phi, product, width)


def checked_features(features: Any, n_states: int) -> Any:
    """An (S, d) table, as a CSR array if it is sparse and as a read-only NumPy array otherwise."""
    if not (sp.issparse(features) and features.ndim == 2 and features.shape[0] == n_states):
        features = feature_table(features, n_states)
    if (features != 0).sum(axis=1).max() >= SPARSE_BELOW * features.shape[1]:
        return feature_table(features, n_states)
    table = sp.csr_array(features, copy=True)
    table.data = checks.finite("features", table.data)
    table.sum_duplicates()
    table.eliminate_zeros()
    return table


def are_disjoint(table: Any) -> bool:
    """Whether a table is sparse and no state has two features, as with one-hot features or state aggregation."""
    return bool(sp.issparse(table) and np.diff(table.indptr).max() <= 1)


def sparse_weights(
    phi: Any, visits: Floats, near: Any, b: Floats, product: Operator, width: int = 0
) -> Floats:
    """The weights with A w = b that have no part which the visited states cannot see.

    Args:
        phi: The sparse (S, d) features, which may be dependent.
        visits: (S,): how much each state counts in the equations.
        near: A sparse (d, d) matrix that is A, or close enough to precondition it.
        b: (d,): the right side.
        product: The function from w to A w.
        width: The chain's `band_width`, which lets disjoint features do without factors that would fill in.
    """
    sizes, squares = visits @ abs(phi), visits @ phi**2
    used = np.flatnonzero(np.minimum(sizes, squares) > np.finfo(float).tiny)
    if not b[used].any():
        return np.zeros(len(b))
    spread = sp.eye_array(len(b), format="csc")[:, used]
    seen, disjoint = phi[visits > 0] @ spread, are_disjoint(phi)
    # Each equation becomes a mean TD error, so that rarely visited features are solved for as well as the others.
    rows, columns = sp.diags_array(1 / sizes[used]) @ spread.T, sizes[used] / squares[used]
    scaled = rows @ near @ spread @ sp.diags_array(columns)
    system = System(scaled + SHIFT * sp.eye_array(len(used)), min(width, len(used)) if disjoint else 0)
    visible = np.asarray if disjoint else _row_space_filter(seen)

    def precondition(errors: Floats) -> Floats:
        return visible(columns * system.solve(errors))

    def solve(times: Operator, right: Floats, goal: float) -> Floats | None:
        return _iterated(lambda w: rows @ times(spread @ w), rows @ right, precondition, goal)

    # If a reward of 1 per step has no values, as in a loop at gamma = 1, only least squares has a single answer.
    singular = solve(near.dot, visits @ phi, SOLVED) is None
    weights = None if singular else solve(product, b, NOISE)
    if weights is None:
        checks.memory(f"solving for {len(used):,} weights", 48 * len(used) ** 2)
        basis = whitener((seen.T @ sp.diags_array(visits[visits > 0]) @ seen).toarray())
        A = np.array([product(spread @ column)[used] for column in basis.T]) @ basis
        weights = basis @ np.linalg.lstsq(A.T, b[used] @ basis)[0]
    return np.asarray(spread @ weights)


def _row_space_filter(rows: Any) -> Operator:
    """A map that removes the part of the weights that no row sees, and keeps nearly all of the rest."""
    squares = (rows**2).sum(axis=1)
    gram = rows.T @ sp.diags_array(1 / np.where(squares > 0, squares, np.inf)) @ rows
    system = System(gram + GRAM_SHIFT * gram.diagonal().max() * sp.eye_array(gram.shape[0]), 0)
    # The last product removes the noise that the solutions have where the matrix is singular.
    return lambda weights: gram @ system.solve(system.solve(gram @ weights))


def _iterated(product: Operator, b: Floats, precondition: Operator, goal: float) -> Floats | None:
    """A solution by flexible GMRES, restarted while that halves the residual, or None if it finds none."""
    from scipy.sparse.linalg import LinearOperator, gcrotmk

    A, M = (LinearOperator((len(b), len(b)), apply, dtype=float) for apply in (product, precondition))
    scale = np.abs(b).max() or 1.0
    x, residual = np.zeros(len(b)), b / scale
    first = size = np.linalg.norm(residual)
    while size > goal * first:
        trial = x + gcrotmk(A, residual, M=M, rtol=1e-7, atol=goal * first / 2, maxiter=1, m=100, k=1)[0]
        residual = b / scale - product(trial)
        if not np.linalg.norm(residual) < size / 2:
            break
        x, size = trial, np.linalg.norm(residual)
    return scale * x if size <= SOLVED * first else None


def _ending(mdp: MDP, policy: Any) -> Floats:
    """(S,): the probability that the next step ends the episode."""
    probabilities = checked_policy(mdp, policy)[1]
    ending: Floats = (probabilities * ending_probabilities(mdp).reshape(probabilities.shape)).sum(1)
    ending[~mdp.has_actions] = 1
    return ending


def _count_loops(chain: Any, ending: Floats, reached: Bools) -> int:
    return int(np.count_nonzero(np.unique(closed_classes(chain, ending > 0)[reached]) >= 0))


def _visits(mdp: MDP, chain: Any, ending: Floats, reached: Bools) -> Floats:
    """(S,): how often each state is visited without a time limit, up to a factor."""
    if (n_loops := _count_loops(chain, ending, reached)) > 1:
        raise ConvergenceError("the limit depends on which closed set of states a run is caught in")
    if n_loops:  # sooner or later an episode enters it and stays
        return np.asarray(LongRun(chain, ending).distribution(mdp.start) * reached)
    backward = (sp.diags_array(1.0 * reached) @ matrix_of(chain)).T.tocsr()
    system = System(sp.eye_array(mdp.n_states) - backward, band_width(chain))
    return np.asarray(system.solve(mdp.start).clip(0) * reached)


def _credit(visits: Floats, carries: Any, width: int) -> Operator:
    """The map from each state's TD error to the sum of the errors that its visits are credited with.

    The matrix `carries` takes errors one step back along the traces. Errors are (S,), or (S, d) for d at once.
    """
    system = System(sp.eye_array(len(visits)) - carries, width)
    return lambda errors: np.apply_along_axis(lambda column: visits * system.solve(column.copy()), 0, errors)


def _within(steps: int, start: Floats, moves: Any, carries: Any) -> tuple[Floats, Operator]:
    """The expected visits to each state in so many steps, and the map of `_credit` for them.

    The matrix `moves` advances the distribution of states by one step.
    """

    def distributions(now: Floats, count: int) -> Iterator[Floats]:
        for _ in range(count):
            yield now
            now = moves @ now
            if now.sum() < 1e-30:
                break

    visits, length = np.zeros(len(start)), 0
    for now in distributions(start, steps):
        visits += now
        length += 1
    if not carries.count_nonzero():
        return visits, sp.diags_array(visits).dot
    # Errors pass backwards in time. Keeping only some distributions takes memory for sqrt(length) of them.
    stride = math.isqrt(length)
    kept = list(islice(enumerate(distributions(start, length)), 0, None, stride))

    def credit(errors: Floats) -> Floats:
        ahead, total = np.zeros(errors.shape), np.zeros(errors.shape)
        for step, first in reversed(kept):
            for now in reversed(list(distributions(first, min(stride, length - step)))):
                ahead = errors + carries @ ahead
                total += (now * ahead.T).T
        return total

    return visits, credit
