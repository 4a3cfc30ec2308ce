"""The exact answers that a learner is measured against."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tabgym import planners
from tabgym.envs.trust import described_core
from tabgym.mdp.build.gym_wrappers import time_limit
from tabgym.mdp.model import MDP
from tabgym.mdp.policies import policy_probabilities, shown_states
from tabgym.planners.auto.solve import solve_once
from tabgym.runs.scoring.policy_values import StartValues
from tabgym.support.arrays import Array, Bools, Floats, Ints
from tabgym.support.jit import from_bits, kernel, to_bits


class Targets(NamedTuple):
    """The scored entries of a flattened estimate, and their true values."""

    entries: Ints
    values: Floats


class Truth:
    """The optimal values, or those of a policy, in the MDP that describes an env.

    An estimate is an (S, A) table of action values or an (S,) table of state values. An entry whose true value is
    -inf is not scored, since no finite estimate is near it.

    Args:
        env: An env that a table describes.
        gamma: The discount.
        policy: The (S, A) probabilities of the policy to evaluate. By default the truth is the optimum.
        anywhere: Whether the learner can sample any state, so that all states are scored.
        behaviour: The (S, A) probabilities with which the learner acts, if they are not `policy`.

    Attributes:
        mdp: The model.
        no_reset: Whether the env is one continuing task.
        tolerance: The accuracy of the true values.

    Raises:
        ModelError: If no table describes the env.

    Example:
        >>> truth = tg.runs.Truth(gym.make("FrozenLake-v1"), gamma=0.99)
        >>> round(truth.policy_loss(np.zeros(16, int)), 3)
        0.542
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        gamma: float,
        policy: Floats | None = None,
        anywhere: bool = False,
        behaviour: Floats | None = None,
    ) -> None:
        self.mdp = MDP.from_gym(env, gamma=gamma)
        core = described_core(env)
        if core is not None and self.mdp.aliases:  # a tabgym env shows every state as itself
            self.mdp = MDP.from_parts(self.mdp.parts(), aliases={})
        self.no_reset = core is not None and core.access == "no-reset"
        self.policy = None if policy is None else self.as_performed(policy)
        self._behaviour = self.policy if behaviour is None else self.as_performed(behaviour)
        self._horizon = None if self.no_reset else time_limit(env)
        self._anywhere = anywhere
        reward_scale = max(*map(abs, self.mdp.reward_range), 1e-100)
        # As fine as float64 safely allows, so that the planner's error is invisible beside any learner's.
        relative = max(1e-11, 1e-13 / (1 - gamma)) / (1 - gamma) if gamma < 1 else 1e-7
        self.tolerance = reward_scale * relative

    @cached_property
    def scored(self) -> Bools:
        """(S,): the states that errors are measured over: those that the learner can act from."""
        scored = ~self.mdp.terminal
        if not self._anywhere:
            scored &= planners.reachable_states(self.mdp, self._behaviour, self._horizon)
        # An observation that stands for several states has no single true value.
        scored[[*self.mdp.aliases, *self.mdp.aliases.values()]] = False
        return scored

    @cached_property
    def scored_pairs(self) -> Bools:
        """(S, A): the actions that the learner can take in the scored states."""
        taken = self.mdp.available if self._anywhere or self._behaviour is None else self._behaviour > 0
        return self.scored[:, None] & taken

    @cached_property
    def solution(self) -> planners.Solution:
        """The optimal solution, or the evaluation of `policy`."""
        if self.policy is None:
            return solve_once(self.mdp, tol=self.tolerance)
        return planners.evaluate(self.mdp, self.policy, tol=self.tolerance)

    @cached_property
    def average(self) -> planners.AverageRewardSolution:
        """The optimal gain and bias."""
        return planners.average_reward(self.mdp)

    @cached_property
    def start_values(self) -> StartValues:
        """A function from a stack of policies to their exact start values."""
        return StartValues(self.mdp, self.tolerance)

    @cached_property
    def uniform_value(self) -> float:
        """The start value of the policy that takes all available actions with equal probability."""
        return float(self.start_values(policy_probabilities(None, self.mdp.available)[None])[0])

    @cached_property
    def uniform_gain(self) -> float:
        """The long-run reward per step of that policy."""
        return self.gain(policy_probabilities(None, self.mdp.available))

    def errors(self, estimate: Floats) -> dict[str, float]:
        """`error/max` and `error/rms` over the scored states.

        Args:
            estimate: Action values or state values.
        """
        largest, rms = self.distances(estimate[None])[0].tolist()
        return {"error/max": largest, "error/rms": rms}

    def distances(self, estimates: Floats) -> Floats:
        """(n, 2): `error/max` and `error/rms` for each of n estimates.

        Args:
            estimates: A stack of estimates.
        """
        targets = self.targets(estimates.shape[1:])
        found = np.empty((len(estimates), 2))
        _distances(estimates.reshape(len(estimates), math.prod(estimates.shape[1:])), *targets, found)
        return found

    def start_error(self, estimate: Floats) -> float:
        """`error/start`: the size of the error in the start distribution's value.

        Args:
            estimate: Action values or state values.
        """
        return float(self.start_errors(estimate[None])[0])

    def start_errors(self, estimates: Floats) -> Floats:
        """(n,): `error/start` for each of n estimates. It is NaN if the true start value is -inf.

        Args:
            estimates: A stack of estimates.
        """
        if not math.isfinite(self.solution.start_value):
            return np.full(len(estimates), np.nan)
        starts = self._starts
        if estimates.ndim == 2:
            v = estimates[:, starts]
        elif self.policy is None:
            v = estimates.reshape(len(estimates), -1).take(self._start_pairs, 1).max(1)
        else:
            v = (np.where(self.policy[starts] > 0, estimates[:, starts], 0) * self.policy[starts]).sum(2)
        # In C order, each row is summed in the same way however many rows there are.
        weighted = np.multiply(v - self.solution.v[starts], self.mdp.start[starts], order="C")
        errors: Floats = np.abs(weighted.sum(1))
        return errors

    def state_errors(self, estimate: Floats) -> Floats:
        """(S,): the largest error in each scored state, and NaN in the others.

        Args:
            estimate: Action values or state values.
        """
        entries, exact = self.targets(estimate.shape)
        errors = np.full(self.mdp.n_states, np.nan)
        states = entries // (estimate.size // len(errors))
        np.fmax.at(errors, states, np.abs(estimate.ravel()[entries] - exact))
        return errors

    def policy_loss(self, policy: Array) -> float:
        """The start value that a policy loses. At gamma = 1 it is infinite if the policy pays a cost for ever.

        Args:
            policy: (S,) actions or (S, A) probabilities.
        """
        return float(self.policy_losses(np.asarray(policy)[None])[0])

    def policy_losses(self, policies: Array) -> Floats:
        """(n,): `policy_loss` for each of n policies. It is NaN if the optimal start value is -inf.

        Args:
            policies: A stack of policies.
        """
        if not math.isfinite(best := self.solution.start_value):
            return np.full(len(policies), np.nan)
        if self.mdp.aliases:
            policies = policies[:, shown_states(self.mdp)]
        losses = best - self.start_values(policies)
        return np.where(losses > self.solution.error_bound + 1e-13 * abs(best), losses, 0.0)

    def gain(self, policy: Array) -> float:
        """The long-run reward per step of a policy, from the start distribution.

        Args:
            policy: (S,) actions or (S, A) probabilities.
        """
        return float(self.mdp.start @ planners.evaluate_gain(self.mdp, self.as_performed(policy)))

    def as_performed(self, policy: Array) -> Array:
        """A policy with its unavailable actions replaced as `step` replaces them.

        Args:
            policy: (S,) actions or (S, A) probabilities.
        """
        available = self.mdp.available
        if self.mdp.aliases:
            policy = policy[shown_states(self.mdp)]
        if available.all():
            return policy
        states = np.arange(len(available))
        substitute = available.argmax(1)
        if policy.ndim == 1:
            return np.where(available[states, policy], policy, substitute)
        performed: Floats = policy * available
        performed[states, substitute] += (policy * ~available).sum(1)
        return performed

    def targets(self, shape: tuple[int, ...]) -> Targets:
        """The scored entries of a flattened estimate, and their true values.

        Args:
            shape: The estimate's shape.
        """
        if shape == self.mdp.available.shape:
            return self._action_targets
        if shape == (self.mdp.n_states,):
            return self._state_targets
        raise ValueError(f"the estimate has shape {shape}, but the truth has {self.mdp.available.shape}")

    @cached_property
    def _starts(self) -> Ints:
        return np.flatnonzero((self.mdp.start > 0) & ~self.mdp.terminal)

    @cached_property
    def _start_pairs(self) -> Ints:
        """(A, starts): the start states' pairs, with an available one in place of each other."""
        available = self.mdp.available[self._starts].T
        actions = np.where(available, np.arange(len(available))[:, None], available.argmax(0))
        pairs: Ints = self._starts * len(available) + actions
        return pairs

    @cached_property
    def _action_targets(self) -> Targets:
        return _finite_targets(self.solution.q, self.scored_pairs)

    @cached_property
    def _state_targets(self) -> Targets:
        return _finite_targets(self.solution.v, self.scored)


def _finite_targets(exact: Floats, scored: Bools) -> Targets:
    entries = np.flatnonzero(scored & np.isfinite(exact))
    return Targets(entries, exact.ravel()[entries])


@kernel(fastmath={"reassoc"})
def _distances(estimates: Floats, entries: Ints, exact: Floats, found: Floats) -> None:
    for row in range(len(estimates)):
        # The bits of sizes are in the same order as the sizes, and their maximum is vectorised.
        largest, squares = 0, 0.0
        for i in range(len(entries)):
            error = abs(estimates[row, np.uint64(entries[i])] - exact[i])
            bits = to_bits(error)
            largest = bits if bits > largest else largest
            squares += error * error
        mean_square = squares / len(entries)
        found[row, 0] = math.nan if math.isnan(mean_square) else from_bits(largest)
        found[row, 1] = math.sqrt(mean_square)
