"""Where TD(lambda) with linear features converges: the fixed point of the projected Bellman operator."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import scipy.sparse as sp

from tabgym.errors import ConvergenceError
from tabgym.inference.projection import checked_features, visited_basis
from tabgym.mdp.model import MDP
from tabgym.planners.core.endings import ending_probabilities
from tabgym.planners.core.graphs import closed_classes
from tabgym.planners.core.policies import checked_policy, policy_chain
from tabgym.planners.core.table import table_of
from tabgym.planners.hardness.reachability import reachable_states
from tabgym.planners.linalg.elimination import band_width
from tabgym.planners.linalg.linear import System, matrix_of
from tabgym.planners.linalg.markov import LongRun
from tabgym.planners.linalg.sparse_weights import Operator, sparse_weights
from tabgym.support import checks
from tabgym.support.arrays import Bools, Floats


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
