"""Policy evaluation at gamma = 1, where the length of an episode takes the place of 1 / (1 - gamma)."""

import numpy as np

from tabgym.errors import ConvergenceError
from tabgym.mdp.model import MDP
from tabgym.mdp.outcomes import Outcomes
from tabgym.planners.core.approach import can_reach
from tabgym.planners.core.certify import certified
from tabgym.planners.core.endings import classify_pairs, name_states
from tabgym.planners.core.graphs import closed_classes
from tabgym.planners.core.search import Method, Search
from tabgym.planners.core.table import Table, chain_of, first_pairs, relative_rounding, without_moves
from tabgym.planners.core.tolerance import Tolerance
from tabgym.planners.linalg.chains import ChainSolver
from tabgym.support.arrays import Bools, Floats, Ints, offsets_from_sizes, read_only, segment_sums


class TotalReward:
    """The values of the chain that `probabilities` make of a model. All attempts share one factorisation.

    A state from which the chain may come to a loop that costs on average is worth -inf.
    """

    def __init__(self, mdp: MDP, chain: Table, probabilities: Floats) -> None:
        self._mdp, self._solver = mdp, ChainSolver()
        self._chain, decided, self._hopeless = _without_loops(mdp, chain, probabilities)
        self._probabilities = np.where(decided[:, None], 0.0, probabilities)

    def within(self, tolerance: Tolerance) -> tuple[Floats, float, str]:
        """The values, their error bound, and the method's name."""
        method = self._solver.evaluate
        horizon = _longest_episode(self._chain, method)
        search, bound = certified(
            self._mdp, self._chain, method, tolerance, method, self._probabilities, horizon
        )
        return np.where(self._hopeless, -np.inf, search.v), bound, search.methods[0]

    def by_factoring(self) -> Floats:
        """The values without an error bound, for episodes so long that no residual proves one.

        Factoring without subtraction stays accurate however slowly the chain mixes.
        """
        return np.where(self._hopeless, -np.inf, self._solver.factored_values(self._chain))


def _without_loops(mdp: MDP, chain: Table, probabilities: Floats) -> tuple[Table, Bools, Bools]:
    """A chain that always ends, the states that it cuts off to do so, and those of them that are worth -inf."""
    pairs = np.flatnonzero(probabilities > 0)
    owners = pairs // mdp.n_actions
    taken = _outcomes_of(mdp.outcomes, pairs)
    n_taken = np.bincount(owners, minlength=mdp.n_states)
    ends = n_taken == 0
    ends[owners[classify_pairs(taken).ends]] = True
    pair_sizes = segment_sums(taken.probability * np.abs(taken.reward), taken.offsets)
    size = np.bincount(owners, probabilities.take(pairs) * pair_sizes, mdp.n_states)
    noise = 2 * relative_rounding(chain) * size * n_taken
    label = closed_classes(chain, ends)
    looping = label >= 0
    hopeless = np.zeros(mdp.n_states, bool)
    if (paid := looping & (np.abs(chain.reward) > noise)).any():
        _require_costs(mdp, chain, ends, label, paid)
        hopeless = can_reach(chain, paid)
    # Episodes may be endless where nothing more is at stake, so those states are cut off.
    decided = looping | hopeless | ~can_reach(chain, (size > 0) & ~looping)
    chain = without_moves(chain.with_rewards(np.where(decided, 0.0, chain.reward)), decided)
    return chain_of(chain, first_pairs(chain)), decided, hopeless


def _outcomes_of(outcomes: Outcomes, pairs: Ints) -> Outcomes:
    """The table that holds only these pairs."""
    firsts = outcomes.offsets[pairs]
    sizes = outcomes.offsets[pairs + 1] - firsts
    offsets = offsets_from_sizes(sizes)
    rows = np.repeat(firsts - offsets[:-1], sizes) + np.arange(offsets[-1])
    return Outcomes._make(map(read_only, [offsets, *(column[rows] for column in outcomes[1:])]))


def _require_costs(mdp: MDP, chain: Table, ends: Bools, label: Ints, paid: Bools) -> None:
    """Raise unless every recurrent class with a `paid` state has a negative mean reward."""
    gaining = np.isin(label, label[paid & (chain.reward > 0)])
    if gaining.any():
        from tabgym.planners.linalg.markov import LongRun

        shares = LongRun(chain, ends.astype(float)).shares[gaining]
        reward = chain.reward[gaining]
        upper = np.bincount(label[gaining], shares * (reward + 1e-9 * np.abs(reward)))
        gaining[gaining] = upper[label[gaining]] >= 0
    if gaining.any():
        raise ConvergenceError(
            f"at gamma = 1 the policy's total reward has no limit: it never ends from "
            f"{name_states(mdp, gaining)}, where rewards go on. Use a gamma below 1, a horizon, or evaluate_gain"
        )


def _longest_episode(chain: Table, method: Method) -> float:
    """An upper bound on the expected number of steps from any state."""
    steps = Search(chain.with_rewards(np.ones(chain.n_states)), 1e-3)
    method(steps)
    slack = steps.residual + 12 * steps.rounding * steps.size
    if not slack < 0.25:
        raise ConvergenceError(
            f"at gamma = 1 episodes last about {steps.size:.0e} steps, too many for float64 to bound the "
            "error of their total reward: use a gamma below 1, or a horizon"
        )
    return steps.size / (1 - slack)
