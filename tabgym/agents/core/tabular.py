"""Agents with a table over states and actions, counts of what they have seen, and a certificate."""

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from tabgym.agents.core.agent import BaseAgent
from tabgym.agents.core.estimand import Estimand
from tabgym.agents.core.masks import checked_masks
from tabgym.agents.core.settings import is_built_in
from tabgym.agents.core.storage import env_identity
from tabgym.agents.core.task import task_of
from tabgym.bounds.certificate import Certificate
from tabgym.bounds.certifier import Certifier
from tabgym.envs.trust import described_core
from tabgym.envs.wrappers.numbering import Enumerate
from tabgym.errors import DivergenceError, ModelError
from tabgym.mdp.build.gym_wrappers import wrappers
from tabgym.mdp.estimation.counts import Counts, Tally
from tabgym.mdp.policies import policy_probabilities
from tabgym.mdp.return_ranges import ReturnRanges, return_ranges
from tabgym.planners.greedy import greedy_policy
from tabgym.planners.hardness.reachability import reachable_states
from tabgym.support import checks
from tabgym.support.arrays import Array, Bools, Floats, Ints, aligned_zeros
from tabgym.support.streams import generator

REDRAWS = 100
"""How often `predict` draws again after a masked action, before it takes the best one that is allowed."""
STALL_VISITS, STALL_GROWTH = 1000, 100
"""From this many samples per pair on, a bound has stalled if this many times more take it less than half way."""


class _Progress:
    """Watches a bound's distance from its goal. The clock is the least tried pair, so slow exploration is no stall."""

    def __init__(self) -> None:
        self._distance, self._visits = np.inf, 0

    def stalled(self, distance: float, visits: int) -> bool:
        if min(visits, self._visits) < STALL_VISITS or distance < self._distance / 2:
            self._distance, self._visits = distance, visits
        return visits >= STALL_GROWTH * max(self._visits, STALL_VISITS)


class Agent(BaseAgent):
    """A learner on an env with finitely many states and actions. A subclass supplies `advance` and `estimate`.

    Args:
        reward_range: The least and the largest reward, as (low, high). By default it is the MDP's. An env that
            is not tabgym's has no certificate without it or a finite `return_range`.
        return_range: The least and the largest discounted return from any state under any policy, as
            (low, high). It tightens the certificate. By default it is derived from the MDP.

    Attributes:
        task: What the env declares: its spaces, available actions, end states and reward range.
        tally: The outcomes seen. `advance` adds to it.
        start_counts: (S,): how many episodes began in each state, on a foreign env.
        follows_target: Whether every action is drawn from `target_policy`. The certificate then pools the
            samples of each state.
    """

    follows_target = False
    saved: ClassVar[Mapping[str, str]] = {"start_counts": "start_counts"}

    def __init__(
        self,
        env: gym.Env[Any, Any],
        *,
        reward_range: tuple[float, float] | None = None,
        return_range: tuple[float, float] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(env, **options)
        task = self.task = task_of(env, self.gamma, reward_range, return_range)
        self.start_counts = np.zeros(task.n_states, np.int64)
        bins = None if task.has_table else task.reward_range or (-np.inf, np.inf)
        self.tally = Tally(task.n_states, task.n_actions, bins)
        self.mixed_envs = False
        self._greedy: tuple[int, Floats, Ints] | None = None
        if return_range is not None:
            self.return_ranges()  # refuses a range that the env's model breaks
        self._env_digests = {} if task.has_table else env_identity.digests(env)

    def _finish_building(self) -> None:
        if not isinstance(type(self).target_policy, property) and self.target_policy is not None:
            # A class attribute hides the setter.
            self.target_policy = self._as_probabilities(self.target_policy)
        super()._finish_building()

    @property
    def target_policy(self) -> Floats | None:
        """For prediction, the (S, A) probabilities of the policy being evaluated. It takes (S,) actions too."""
        return vars(self).get("target_policy")

    @target_policy.setter
    def target_policy(self, policy: Any) -> None:
        if self._locked and is_built_in(type(self)):
            name = type(self).__name__
            raise AttributeError(f"target_policy cannot change once a {name} is built: make a new agent")
        vars(self)["target_policy"] = None if policy is None else self._as_probabilities(policy)

    def _as_probabilities(self, policy: Any) -> Floats:
        table = policy_probabilities(policy, self.task.available)
        # An array that is right already is kept, since the agent may go on to change it in place.
        right = isinstance(policy, np.ndarray) and (policy.shape, policy.dtype) == (table.shape, table.dtype)
        return policy if right else table

    # Learning

    def learn_until(
        self, epsilon: float, delta: float = 0.05, max_steps: int = 10**9, *, on: str = "error"
    ) -> Certificate:
        """Learn until the certificate proves a given accuracy. It is checked after each 5% more data.

        At gamma = 1, this also stops and warns if the bound has stalled, as it does where a policy can loop for free.

        Args:
            epsilon: The largest error or loss to accept.
            delta: The probability with which the certificate may fail.
            max_steps: The most transitions to draw. If they do not suffice, this warns.
            on: "error" stops on the certificate's `error_bound`, and "policy" on its `start_loss_bound`.

        Returns:
            The last certificate.

        Raises:
            ValueError: If that bound cannot become finite, whatever the data.

        Example:
            >>> lake = tg.envs.EpisodicEnv(tg.MDP.from_gym("FrozenLake-v1", gamma=0.99))
            >>> agent = tg.agents.QLearning(lake, seed=0)
            >>> agent.learn_until(0.2, on="policy").start_loss_bound <= 0.2
            True
        """
        epsilon = checks.number("epsilon", epsilon, 0, ends="(]")
        last = self.steps + checks.integer("max_steps", max_steps, 1)
        self._require_bound(checks.choice("on", on, ["error", "policy"]), delta)
        field = "error_bound" if on == "error" else "start_loss_bound"
        self.plan_accuracy(epsilon, last)
        target, progress = self.steps, _Progress()
        while (bound := getattr(certificate := self.certificate(delta), field)) > epsilon:
            proven = f"{field} is {bound:.4g}, not {epsilon:g}"
            if target == last:
                warnings.warn(f"max_steps is used up: {proven}", stacklevel=2)
                break
            if self.gamma == 1 and progress.stalled(bound - epsilon, self._least_visits(certificate.states)):
                warnings.warn(
                    f"{proven}, and has stalled while the samples grew {STALL_GROWTH} times. At gamma = 1 it "
                    "stays wide if a policy can loop for ever: use a gamma below 1 or mdp.with_horizon(steps)",
                    stacklevel=2,
                )
                break
            before = self.steps
            while self.steps == before and target < last:
                target = min(target + max(target // 20, 100), last)
                self.learn_to(target)
        return certificate

    def _least_visits(self, states: Ints) -> int:
        """The samples of the least tried action in some states; for a fixed behaviour, of the least tried state."""
        visits = self.visit_counts()[states]
        tried = visits.sum(1) if self.follows_target else visits[self.task.available[states]]
        return int(tried.min(initial=self.steps))

    def _require_bound(self, on: str, delta: float) -> None:
        name = type(self).__name__
        if {"error": "bound/certificate", "policy": "bound/policy_loss"}[on] in self.certifier(delta).tags:
            return
        if on == "error" and self.estimate is None:
            raise ValueError(f'{name} learns no values, so it has no error: use on="policy"')
        if on == "policy" and not self._learns_a_policy():
            raise ValueError(f'{name} learns no policy, so it has no loss: use on="error"')
        raise ValueError(
            f"the {'error' if on == 'error' else 'loss'} cannot be bounded, because at gamma = 1 the returns are "
            "bounded on one side only, and some states may never be tried: use a gamma below 1 or "
            "mdp.with_horizon(steps), or, on an env that is not tabgym's, declare return_range=(low, high)"
        )

    def plan_accuracy(self, epsilon: float, steps: int) -> None:
        """Tell the agent what `learn_until` is aiming for.

        Args:
            epsilon: The accuracy sought.
            steps: The most transitions that may be drawn in all.
        """
        self.plan_budget(steps)

    def check_divergence(self) -> None:
        if self.estimate is not None and not (self.estimate < np.inf).all():
            raise DivergenceError(f"{type(self).__name__} diverged within {self.steps:,} steps")

    def new_table(self, initial_value: Any, shape: tuple[int, ...]) -> Floats:
        """A table of values, with -inf for unavailable actions and 0 for end states.

        Args:
            initial_value: A number, or an array of that shape.
            shape: (S, A) for action values, or (S,) for state values.
        """
        given = checks.floats("initial_value", initial_value)
        if given.shape not in ((), shape):
            raise ValueError(f"initial_value has shape {given.shape}, but must be a number or {shape}")
        table = aligned_zeros(shape, float)
        table[...] = given
        table[np.flatnonzero(self.task.terminal)] = 0
        used = self.task.available if len(shape) == 2 else np.True_
        if not np.isfinite(given).all():
            checks.finite("initial_value", np.where(used, table, 0))
        if not used.all():
            table[~used] = -np.inf
        return table

    # What it has learned

    @property
    def estimate(self) -> Floats | None:
        """The table of values, if there is one; not a copy. `estimand` says what it approximates."""
        return None

    @property
    def estimand(self) -> Estimand:
        """What the agent estimates. By default it follows from the shape of `estimate` and from `target_policy`."""
        if (estimate := self.estimate) is None:
            return Estimand.POLICY
        if self.target_policy is None:
            return Estimand.OPTIMAL_Q if estimate.ndim == 2 else Estimand.OPTIMAL_V
        return Estimand.POLICY_Q if estimate.ndim == 2 else Estimand.POLICY_V

    @property
    def end_states(self) -> Bools:
        """(S,): the end states. Without a table, they are those where episodes ended and no action was taken."""
        if self.task.has_table or not self.task.can_terminate:
            return self.task.terminal
        unused = ~self.visit_counts().any(1) & ~self.task.terminal
        if not unused.any():
            return self.task.terminal
        counts = self.counts()
        ended = np.zeros(self.task.n_states, bool)
        ended[counts.next_state[counts.terminated]] = True
        return np.asarray(self.task.terminal | (ended & unused))

    def with_zero_at_ends(self, table: Floats) -> Floats:
        """A copy of a table of values in which end states are worth 0.

        Args:
            table: (S, A) action values or (S,) state values.
        """
        ends = self.end_states
        if table.ndim == 1:
            return np.where(ends, 0.0, table)
        return np.where(ends[:, None] & self.task.available, 0.0, table)

    @property
    def q(self) -> Floats:
        """(S, A): a copy of the action values; -inf where an action is unavailable."""
        if (estimate := self.estimate) is None or estimate.ndim != 2:
            raise AttributeError(f"{type(self).__name__} learns no action values")
        return self.with_zero_at_ends(estimate)

    @property
    def v(self) -> Floats:
        """(S,): a copy of the state values."""
        if (estimate := self.estimate) is None:
            raise AttributeError(f"{type(self).__name__} learns no values")
        if estimate.ndim == 1:
            return self.with_zero_at_ends(estimate)
        if self.target_policy is None:
            return self.with_zero_at_ends(estimate.max(1))
        weighted = self.target_policy * np.where(self.target_policy > 0, estimate, 0)
        return self.with_zero_at_ends(weighted.sum(1))

    @property
    def policy(self) -> Array:
        """(S,): the greedy actions. For a prediction agent, the (S, A) policy that it evaluates.

        At gamma = 1, where a greedy action can loop for ever, it prefers those that lead to the episode's end.
        """
        if self.target_policy is not None:
            return self.target_policy.copy()
        if (estimate := self.estimate) is None or estimate.ndim != 2:
            raise AttributeError(f"{type(self).__name__} has no action values, so it must define `policy`")
        if not greedy_can_loop(self):
            return np.asarray(estimate.argmax(1))
        # `predict` asks once per step of an episode.
        kept = self._greedy
        if kept is None or kept[0] != self.steps or not np.array_equal(kept[1], estimate):
            kept = self.steps, estimate.copy(), greedy_policy(estimate, self.counts().frequencies())
            self._greedy = kept
        return np.array(kept[2])

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        indices = self.task.observations.indices(observation)
        states = indices.ravel()
        actions = self.choose(states, deterministic)
        if action_masks is not None:
            allowed = checked_masks(action_masks, len(states), self.task.n_actions)
            actions = self._within(allowed, states, actions, deterministic)
        actions = actions.reshape(indices.shape)
        return self.task.actions.element(actions if actions.ndim else int(actions)), None

    def choose(self, states: Ints, deterministic: bool) -> Ints:
        """`predict`, on indices.

        Args:
            states: A flat array of state indices.
            deterministic: If False, actions are drawn as they would be while learning.
        """
        scores = self.policy[states]
        if scores.ndim == 1:
            return np.asarray(scores)
        if not deterministic:
            scores = scores / generator(self._acting_rng).exponential(size=scores.shape)
        return np.asarray(scores.argmax(1))

    def _within(self, allowed: Bools, states: Ints, actions: Ints, deterministic: bool) -> Ints:
        """Replace the actions that are not allowed."""
        actions = np.array(actions)
        rows = np.flatnonzero(~allowed[np.arange(len(states)), actions])
        for _ in range(0 if deterministic else REDRAWS):
            if len(rows):
                actions[rows] = self.choose(states[rows], deterministic)
                rows = rows[~allowed[rows, actions[rows]]]
        if len(rows):
            has_q = self.target_policy is None and has_action_values(self)
            table = np.asarray(self.estimate if has_q else self.policy)
            scores = table if table.shape == self.task.available.shape else self.task.available
            finite = np.nan_to_num(scores[states[rows]].astype(float))
            actions[rows] = np.where(allowed[rows], finite, -np.inf).argmax(1)
        return actions

    def counts(self) -> Counts:
        """How often each outcome has been seen."""
        return self.tally.counts()

    def visit_counts(self) -> Ints:
        """(S, A): how often each action has been taken in each state."""
        return self.tally.totals().reshape(self.task.available.shape)

    def certificate(self, delta: float = 0.05) -> Certificate:
        """Bounds on the true values, and on this agent's error and loss, from its own samples alone.

        Args:
            delta: The probability with which the bounds may fail, at any time during a whole run.

        Raises:
            ValueError: If the certificate's assumptions do not hold.
        """
        certifier = self.certifier(delta)
        estimate = None if self.estimate is None else self.with_zero_at_ends(self.estimate)
        policy = self.policy if self._learns_a_policy() else None
        return certifier.certificate(self.counts(), estimate, policy, self.start_counts)

    def certifier(self, delta: float = 0.05) -> Certifier:
        """The assumptions behind this agent's certificates.

        Args:
            delta: The probability with which the bounds may fail, at any time during a whole run.

        Raises:
            ValueError: If they do not hold.
        """
        if reason := self.why_uncertifiable():
            raise ValueError(reason)
        task = self.task
        pooled = self.follows_target and self.estimand is Estimand.POLICY_V
        certifier = Certifier(
            task.available,
            self.gamma,
            task.reward_range,
            return_range=self.return_ranges(),
            can_terminate=task.can_terminate,
            terminal=task.terminal,
            start=task.start,
            delta=delta,
            on_policy=pooled,
            policy=None if pooled else self.target_policy,
        )
        judged = {
            "bound/certificate": self.estimate is not None,
            "bound/policy_loss": self._learns_a_policy(),
        }
        finite = len(certifier.tags) == 1 + certifier.assumptions.optimal or self._can_try_every_state()
        certifier.tags = tuple(tag for tag in (judged if finite else certifier.tags) if judged[tag])
        return certifier

    def _can_try_every_state(self) -> bool:
        """Whether the model is known to let the agent reach all states, as a side without a finite range needs."""
        if (core := described_core(self.env)) is None:
            return False
        if self.access == "generative":
            return True
        reached = reachable_states(core.mdp, self.target_policy if self.follows_target else None)
        return bool((reached | core.mdp.terminal).all())

    def return_ranges(self) -> ReturnRanges:
        """The limits on returns that the agent is told: declared, derived from a tabgym model, or infinite."""
        if (core := described_core(self.env)) is not None:
            return return_ranges(core.mdp, self.gamma, self.task.return_range)
        return ReturnRanges.declared(self.task.return_range or (-np.inf, np.inf))

    @property
    def certifiable(self) -> bool:
        """Whether the certificate's assumptions hold, and it can bound the agent's error or its loss."""
        if self.why_uncertifiable():
            return False
        try:
            return self.gamma < 1 or bool(self.certifier().tags)
        except ValueError:  # returns are unbounded on both sides
            return False

    def _learns_a_policy(self) -> bool:
        if self.estimand is Estimand.OPTIMAL_V:
            return hasattr(self, "policy")
        return self.estimand in (Estimand.OPTIMAL_Q, Estimand.POLICY)

    def why_uncertifiable(self) -> str:
        """Why no certificate holds, or "" if one does. A subclass may add reasons of its own."""
        if self.estimand is Estimand.AVERAGE_Q:
            return f"{type(self).__name__} has no discounted estimate to certify: it learns {self.estimand.value}"
        if not self.task.markov:
            return "this env's observations are not Markov, so no certificate holds on it"
        if self.mixed_envs:
            return "the certificate no longer applies: some samples came from what may be another env"
        if self.task.reward_range is None and not np.isfinite(self.task.return_range or np.inf).all():
            return "a certificate needs the range of rewards: give the agent reward_range=(low, high)"
        return ""

    # Storage

    def export_state(self) -> dict[str, Array]:
        counts = {f"counts.{field}": column for field, column in self.counts()._asdict().items()}
        numberings = {f"numbering.{i}": layer.numbering() for i, layer in enumerate(enumerations(self.env))}
        return super().export_state() | counts | numberings

    def restore_state(self, stored: Mapping[str, Array]) -> None:
        for i, layer in enumerate(enumerations(self.env)):
            if f"numbering.{i}" in stored:
                layer.adopt(stored[f"numbering.{i}"])
        if "numbering.0" in stored and not enumerations(self.env):
            raise ModelError("it numbered its states with tg.envs.Enumerate: wrap the env in that again")
        super().restore_state(stored)
        self.tally.clear()
        self.tally.add_counts(Counts(*(stored[f"counts.{field}"] for field in Counts._fields)))

    def describe_env(self) -> dict[str, Any]:
        return {
            "model": env_identity.describe(self.env, self._env_digests),
            "shape": list(self.task.available.shape),
            "reward_range": self.task.reward_range,
            "mixed_envs": self.mixed_envs,
        }

    def check_env(self, described: Mapping[str, Any]) -> None:
        same = env_identity.is_same(described["model"], self.env, self._env_digests)
        if (shape := tuple(described["shape"])) != self.task.available.shape:
            raise ModelError(
                f"it was learned with {shape} states and actions, not {self.task.available.shape}"
            )
        self.mixed_envs = described["mixed_envs"] or not same

    @property
    def resumes_exactly(self) -> bool:
        return not self.task.foreign


def has_action_values(agent: Agent) -> bool:
    """Whether the agent's estimate has one entry per state and action."""
    return (estimate := agent.estimate) is not None and estimate.ndim == 2


def greedy_can_loop(agent: Agent) -> bool:
    """Whether a greedy policy may miss the episode's end although its values are right."""
    return agent.gamma == 1 and agent.task.can_terminate and agent.estimand is not Estimand.AVERAGE_Q


def enumerations(env: gym.Env[Any, Any]) -> list[Enumerate]:
    """The wrappers that number observations as they appear. An agent's tables mean nothing without them."""
    return [layer for layer in wrappers(env) if isinstance(layer, Enumerate)]
