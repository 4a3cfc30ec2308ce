"""The MDP type."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tabgym.errors import ModelError
from tabgym.mdp import labels, notebook
from tabgym.mdp.horizon import unrolled
from tabgym.mdp.layout import Layout
from tabgym.mdp.outcomes import (
    Outcomes,
    absorbing_states,
    checked,
    ending_in,
    lists_every_state,
    mean_rewards,
)
from tabgym.mdp.parts import Parts
from tabgym.mdp.return_ranges import return_ranges
from tabgym.mdp.settings import checked_gamma, checked_range, checked_return_range, checked_start
from tabgym.support import checks
from tabgym.support.arrays import Bools, Floats, read_only

if TYPE_CHECKING:
    import gymnasium as gym

    from tabgym.mdp.estimation.log_counts import LogCounts
    from tabgym.mdp.io.exports import GymTable
    from tabgym.mdp.tables.header import ColumnNames
    from tabgym.support.files import PathLike


class MDP:
    """A finite Markov decision process. It is immutable, and is checked once, when it is built.

    A state-action pair holds a list of outcomes (probability, next state, reward, terminated). Nothing is
    bootstrapped past a terminated outcome. A pair without outcomes, or with the reward -inf, is an unavailable
    action. A state is terminal if it has no actions, or if they all stay in it and pay nothing. Entering a
    terminal state ends the episode, and its value is 0.

    Most models are built by a `from_*` method or by `load`.

    Args:
        n_states: The number of states, S.
        n_actions: The number of actions, A.
        outcomes: The outcomes of all pairs.
        gamma: The discount, from 0 to 1.
        start: A state, a distribution, or a dict or Series of probabilities by state. The default is
            the first state that is not terminal.
        reward_range: The (low, high) that learners are told; by default that of the outcomes.
        return_range: A (low, high) that holds every discounted return; by default it is derived.
        state_names: The states' labels, in index order.
        action_names: The actions' labels, in index order.
        layout: A grid on which pictures place the states.
        end_absorbing: Whether an absorbing state that pays nothing is terminal. If False, episodes go on in it.
        costs: Whether the rewards are negated costs, which reports then show as costs.
        log: The counts of the log that the model was fitted to, if it is an estimate.
        observations: What an env shows in each state, batched as a vector env batches observations.
        aliases: For each state that an env shows as another one, that other state, both by index. A policy
            cannot tell them apart, so it acts in the first as it does in the second.

    Attributes:
        start: (S,): the start distribution.
        terminal: (S,): whether entering the state ends the episode.
        has_actions: (S,): whether any action is available in the state.
        available: (S, A): whether the action can be taken in the state.
        expected_reward: (S, A): the mean reward of each pair; 0 where it is unavailable.
        dense: Whether each available pair has exactly one outcome for every state.
        declared_return_range: The `return_range` that was passed, or None.
        horizon: The horizon of a model from `with_horizon`, or None.
        base: The model that `with_horizon` was called on, or None.

    Example:
        >>> rows = [("home", "walk", "shop", 1, -2), ("home", "drive", "shop", 1, -5)]
        >>> mdp = tg.MDP.from_outcomes(rows, gamma=1)
        >>> mdp.terminal.tolist()
        [False, True]
    """

    n_states: int
    n_actions: int
    outcomes: Outcomes
    gamma: float
    start: Floats
    terminal: Bools
    has_actions: Bools
    available: Bools
    expected_reward: Floats
    dense: bool
    reward_range: tuple[float, float]
    declared_return_range: tuple[float, float] | None
    layout: Layout | None
    costs: bool
    log: LogCounts | None
    observations: Any
    aliases: Mapping[int, int]
    horizon: int | None
    base: MDP | None
    _given: Outcomes
    _end_absorbing: bool
    _state_names: Sequence[Hashable]
    _action_names: Sequence[Hashable]

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        outcomes: Outcomes,
        *,
        gamma: float,
        start: Any = None,
        reward_range: tuple[float, float] | None = None,
        return_range: tuple[float, float] | None = None,
        state_names: Sequence[Hashable] | None = None,
        action_names: Sequence[Hashable] | None = None,
        layout: Layout | None = None,
        end_absorbing: bool = True,
        costs: bool = False,
        log: LogCounts | None = None,
        observations: Any = None,
        aliases: Mapping[int, int] | None = None,
    ) -> None:
        n_states, n_actions = int(n_states), int(n_actions)
        fields = vars(self)
        fields.update(n_states=n_states, n_actions=n_actions, gamma=checked_gamma(gamma))
        fields["_state_names"] = labels.checked_names("state", state_names, n_states)
        fields["_action_names"] = labels.checked_names("action", action_names, n_actions)
        given = checked(outcomes, n_states, n_actions, self.name_pair)
        absorbing = absorbing_states(given, n_actions)
        fields["_given"] = given
        fields["_end_absorbing"] = bool(end_absorbing or not absorbing.any())
        fields["outcomes"] = ending_in(given, absorbing) if end_absorbing else given
        fields["available"] = read_only((np.diff(given.offsets) > 0).reshape(n_states, n_actions))
        fields["has_actions"] = read_only(np.diff(given.offsets[::n_actions]) > 0)
        fields["terminal"] = read_only(~self.has_actions | (absorbing & bool(end_absorbing)))
        fields["expected_reward"] = read_only(mean_rewards(given).reshape(n_states, n_actions))
        fields["dense"] = lists_every_state(self.outcomes, n_states)
        fields["start"] = checked_start(self, start)
        fields["reward_range"] = checked_range(given.reward, reward_range)
        fields["declared_return_range"] = checked_return_range(return_range)
        if layout is not None:
            layout.check_fits(n_states, n_actions)
        fields.update(layout=layout, costs=bool(costs), log=log, observations=observations)
        fields.update(aliases=_checked_aliases(aliases or {}, self.available), horizon=None, base=None)
        if return_range is not None:
            return_ranges(self)  # refuses a range that the outcomes break

    @staticmethod
    def from_parts(parts: Parts, **overrides: Any) -> MDP:
        """Build the model that a builder or a file reader describes.

        Args:
            parts: What the source gives.
            **overrides: Arguments of `MDP`. Those that are not None replace the source's.
        """
        given = {name: value for name, value in overrides.items() if value is not None}
        return MDP(**(parts._asdict() | given))

    @staticmethod
    def from_arrays(
        P: Any,
        R: Any,
        gamma: float,
        start: Any = None,
        *,
        reward_range: tuple[float, float] | None = None,
        return_range: tuple[float, float] | None = None,
        state_names: Sequence[Hashable] | None = None,
        action_names: Sequence[Hashable] | None = None,
        layout: Layout | None = None,
    ) -> MDP:
        """Build a model from transition and reward arrays.

        Args:
            P: Probabilities of shape (S, A, S), or (S*A, S) with row s*A + a, which may be sparse. A row of
                zeros is an unavailable action.
            R: Rewards of shape (S,), (S, A) or that of `P`. -inf marks an unavailable action. Only a reward
                per state, of shape (S,), is paid in a state without actions: once, and the episode ends.
            gamma: The discount, from 0 to 1.
            start: A state, a distribution, or a dict or Series of probabilities by state. The default is
                the first state that is not terminal.
            reward_range: The (low, high) that learners are told; by default that of the outcomes.
            return_range: A (low, high) that holds every discounted return; by default it is derived.
            state_names: The states' labels, in index order.
            action_names: The actions' labels, in index order.
            layout: A grid on which pictures place the states.

        Example:
            >>> tg.MDP.from_arrays([[[0.5, 0.5]], [[0, 1]]], [[1], [0]], gamma=0.9)
            MDP(2 states, 1 actions, 3 outcomes, gamma=0.9)
        """
        from tabgym.mdp.build.matrices import array_parts

        return MDP.from_parts(
            array_parts(P, R),
            gamma=gamma,
            start=start,
            reward_range=reward_range,
            return_range=return_range,
            state_names=state_names,
            action_names=action_names,
            layout=layout,
        )

    @staticmethod
    def from_toolbox(
        P: Any,
        R: Any,
        gamma: float,
        start: Any = None,
        *,
        reward_range: tuple[float, float] | None = None,
        return_range: tuple[float, float] | None = None,
        state_names: Sequence[Hashable] | None = None,
        action_names: Sequence[Hashable] | None = None,
        layout: Layout | None = None,
    ) -> MDP:
        """Build a model from arrays in MDPtoolbox's order.

        Args:
            P: Probabilities of shape (A, S, S), or a list of A matrices, which may be sparse.
            R: Rewards of shape (S,), (S, A) or that of `P`, read as in `from_arrays`.
            gamma: The discount, from 0 to 1.
            start: A state, a distribution, or a dict or Series of probabilities by state. The default is
                the first state that is not terminal.
            reward_range: The (low, high) that learners are told; by default that of the outcomes.
            return_range: A (low, high) that holds every discounted return; by default it is derived.
            state_names: The states' labels, in index order.
            action_names: The actions' labels, in index order.
            layout: A grid on which pictures place the states.
        """
        from tabgym.mdp.build.matrices import toolbox_parts

        return MDP.from_parts(
            toolbox_parts(P, R),
            gamma=gamma,
            start=start,
            reward_range=reward_range,
            return_range=return_range,
            state_names=state_names,
            action_names=action_names,
            layout=layout,
        )

    @staticmethod
    def from_function(
        outcomes: Callable[[Any, Any], Iterable[Sequence[Any]] | None],
        start: Any,
        actions: int | Iterable[Hashable] | Callable[[Any], Iterable[Hashable]],
        gamma: float,
        max_states: int = 1_000_000,
        *,
        reward_range: tuple[float, float] | None = None,
        return_range: tuple[float, float] | None = None,
        state_names: Sequence[Hashable] | None = None,
        action_names: Sequence[Hashable] | None = None,
        layout: Layout | None = None,
    ) -> MDP:
        """Build a model from a function that lists outcomes, by exploring from the start.

        States are any hashable values. Nothing is explored past a terminated outcome. Labels are ordered as in
        `from_outcomes`.

        Args:
            outcomes: `outcomes(state, action)` lists (probability, next_state, reward[, terminated]). It
                lists nothing for an unavailable action.
            start: A state, or a dict of probabilities by state.
            actions: The actions' labels, their number, or a function that gives those of a state.
            gamma: The discount, from 0 to 1.
            max_states: A model that can reach more states is refused.
            reward_range: The (low, high) that learners are told; by default that of the outcomes.
            return_range: A (low, high) that holds every discounted return; by default it is derived.
            state_names: The states' labels, in index order.
            action_names: The actions' labels, in index order.
            layout: A grid on which pictures place the states.

        Example:
            >>> def flip(heads, action):
            ...     return [(0.5, heads + 1, -1, heads == 2), (0.5, 0, -1)]
            >>> round(tg.planners.solve(tg.MDP.from_function(flip, 0, ["flip"], gamma=1)).start_value, 3)
            -14.0
        """
        from tabgym.mdp.build.functions import function_parts

        parts = function_parts(outcomes, start, actions, max_states, state_names, action_names)
        return MDP.from_parts(
            parts, gamma=gamma, reward_range=reward_range, return_range=return_range, layout=layout
        )

    @staticmethod
    def from_vectorized(
        outcomes: Callable[[Any, Any], Any],
        states: int | Sequence[int],
        actions: int | Iterable[Hashable],
        gamma: float,
        start: Any = None,
        *,
        reward_range: tuple[float, float] | None = None,
        return_range: tuple[float, float] | None = None,
        state_names: Sequence[Hashable] | None = None,
        action_names: Sequence[Hashable] | None = None,
        layout: Layout | None = None,
    ) -> MDP:
        """Build a large model from a NumPy function that handles many states at once.

        Args:
            outcomes: `outcomes(state, action)` gets states of shape (n, 1, 1) and actions of shape (1, A,
                1). It returns arrays (probability, next_state, reward[, terminated]) that broadcast to (n,
                A, K) for K outcomes per pair, or a list of such tuples. Outcomes of probability 0 are
                ignored, and a pair that has no others is unavailable.
            states: The number of states, or the shape of a grid of them. A state of a grid is a tuple with
                one array per axis, both as an argument and as `next_state`, and is named by its
                coordinates.
            actions: The actions' number, or their labels, which `outcomes` is then given.
            gamma: The discount, from 0 to 1.
            start: The start, as in `MDP`.
            reward_range: The (low, high) that learners are told; by default that of the outcomes.
            return_range: A (low, high) that holds every discounted return; by default it is derived.
            state_names: The states' labels, in index order.
            action_names: The actions' labels, in index order.
            layout: A grid on which pictures place the states.

        Example:
            >>> def shop(stock, order):
            ...     sold = np.minimum(stock, np.arange(3))  # the demand is 0, 1 or 2
            ...     return 1 / 3, np.minimum(stock - sold + order, 9), 2 * sold - order
            >>> tg.MDP.from_vectorized(shop, states=10, actions=4, gamma=0.9).n_states
            10
        """
        from tabgym.mdp.build.vectorized import vectorized_parts

        return MDP.from_parts(
            vectorized_parts(outcomes, states, actions),
            gamma=gamma,
            start=start,
            reward_range=reward_range,
            return_range=return_range,
            state_names=state_names,
            action_names=action_names,
            layout=layout,
        )

    @staticmethod
    def from_outcomes(
        rows: Any,
        gamma: float,
        start: Any = None,
        *,
        reward_range: tuple[float, float] | None = None,
        return_range: tuple[float, float] | None = None,
        state_names: Sequence[Hashable] | None = None,
        action_names: Sequence[Hashable] | None = None,
        layout: Layout | None = None,
    ) -> MDP:
        """Build a model from a table with one outcome per row, in any order.

        Args:
            rows: Rows of (state, action, next_state, probability, reward[, terminated]), or a DataFrame, dict or
                file with those columns. A `cost` column may stand for `reward`.
            gamma: The discount, from 0 to 1.
            start: A state, a distribution, or a dict or Series of probabilities by state. The default is
                the first state that is not terminal.
            reward_range: The (low, high) that learners are told; by default that of the outcomes.
            return_range: A (low, high) that holds every discounted return; by default it is derived.
            state_names: The states' labels, in index order. By default, integer labels keep their number and
                other labels are sorted.
            action_names: The actions' labels, in index order.
            layout: A grid on which pictures place the states.

        Example:
            >>> tg.MDP.from_outcomes([("on", "wait", "on", 0.9, 1), ("on", "wait", "off", 0.1, 0)], gamma=1)
            MDP(2 states, 1 actions, 2 outcomes, gamma=1)
        """
        from tabgym.mdp.build.rows import outcome_table, table_parts

        return MDP.from_parts(
            table_parts(outcome_table(rows), state_names, action_names),
            gamma=gamma,
            start=start,
            reward_range=reward_range,
            return_range=return_range,
            layout=layout,
        )

    @staticmethod
    def from_transitions(
        data: Any,
        gamma: float,
        start: Any = None,
        *,
        method: str = "mle",
        prior: float | None = None,
        untried: str | None = None,
        columns: ColumnNames | None = None,
        state_names: Sequence[Hashable] | None = None,
        action_names: Sequence[Hashable] | None = None,
        available: Any = None,
        reward_range: tuple[float, float] | None = None,
        return_range: tuple[float, float] | None = None,
        layout: Layout | None = None,
    ) -> MDP:
        """Estimate a model from logged transitions, as `TransitionLog(data).fit(gamma)` does.

        The model's optimum is biased upwards. `tg.planners.improve_policy` takes the model and gives an honest value.

        Args:
            data: A file, a DataFrame, arrays or rows of state, action, reward, next_state[, terminated].
            gamma: The discount, from 0 to 1.
            start: The start, as in `MDP`. The default is where the log's episodes started.
            method: "mle" for the frequencies, or "map" or "mean" for the posterior's mode or mean.
            prior: The Dirichlet concentration of each next state. The default adds one transition per pair.
            untried: A pair that was never tried is "unavailable", or stays put for the "worst" or "best" reward.
                The default is "unavailable", with a warning.
            columns: The column of each role whose name is not recognised, such as `{"action": "dose"}`.
            state_names: All the states' labels, in index order.
            action_names: All the actions' labels, in index order.
            available: The (S, A) mask of the actions that exist.
            reward_range: The (low, high) that rewards are known to lie in.
            return_range: The (low, high) that the real problem's returns are known to lie in.
            layout: A grid on which pictures place the states.

        Example:
            >>> log = [("ill", "rest", 1, "well", True), ("ill", "rest", 0, "ill", False)]
            >>> tg.MDP.from_transitions(log, gamma=0.9).expected_reward.tolist()
            [[0.5], [0.0]]
        """
        from tabgym.mdp.estimation.log_counts import estimate
        from tabgym.mdp.estimation.log_reading import count_log

        log = count_log(
            data,
            columns=columns,
            state_names=state_names,
            action_names=action_names,
            available=available,
            reward_range=reward_range,
            return_range=return_range,
        )
        parts = estimate(log, gamma, method, prior, "unavailable" if untried is None else untried)
        if untried is None and log.untried.any():
            advice = "the model avoids them; set untried= to say what they should do"
            warnings.warn(f"{log.describe_untried()}: {advice}", stacklevel=2)
        return MDP.from_parts(parts, start=start, layout=layout)

    @staticmethod
    def from_gym(
        env: str | gym.Env[Any, Any],
        gamma: float,
        start: Any = None,
        *,
        reward_range: tuple[float, float] | None = None,
        return_range: tuple[float, float] | None = None,
        state_names: Sequence[Hashable] | None = None,
        action_names: Sequence[Hashable] | None = None,
        layout: Layout | None = None,
    ) -> MDP:
        """The model of a Gymnasium env that has a `P` table, of Blackjack, or of a tabgym env.

        A time limit is no part of an MDP; `with_horizon` adds one. An env that its table does not describe is
        refused, with the cause.

        Args:
            env: An id or an env. The table may be on a wrapper.
            gamma: The discount, from 0 to 1.
            start: Replaces the env's own start distribution.
            reward_range: The (low, high) that learners are told; by default that of the outcomes.
            return_range: A (low, high) that holds every discounted return; by default it is derived.
            state_names: The states' labels, in index order.
            action_names: The actions' labels, in index order.
            layout: A grid on which pictures place the states.

        Example:
            >>> round(tg.planners.solve(tg.MDP.from_gym("FrozenLake-v1", gamma=0.99)).start_value, 3)
            0.542
        """
        from tabgym.mdp.build.gym_table import gym_model

        source = gym_model(env, gamma, start)
        changes = reward_range, return_range, state_names, action_names, layout
        if isinstance(source, MDP) and all(change is None for change in changes):
            return source
        return MDP.from_parts(
            source.parts() if isinstance(source, MDP) else source,
            gamma=gamma,
            reward_range=reward_range,
            return_range=return_range,
            state_names=state_names,
            action_names=action_names,
            layout=layout,
        )

    @staticmethod
    def from_env(
        env: str | gym.Env[Any, Any],
        gamma: float,
        seed: int | Sequence[int] = 0,
        *,
        key: Callable[[Any], Hashable] | None = None,
        max_states: int = 100_000,
        reward_range: tuple[float, float] | None = None,
        return_range: tuple[float, float] | None = None,
        action_names: Sequence[Hashable] | None = None,
    ) -> MDP:
        """The exact model of a deterministic Gymnasium env, found by playing it.

        Every action is then tried again in every state, in fresh episodes. An env with randomness, hidden state
        or a reward that depends on time is refused, with the cause. The model keeps each state's observation in
        `observations`, so that `evaluate` can score an agent that was trained on the env itself.

        Args:
            env: An id, or an env with discrete actions. It is reset and stepped.
            gamma: The discount, from 0 to 1.
            seed: The seed of every reset, which fixes the layout and the start. With a list, each seed
                starts an equal share of the episodes.
            key: `key(env)` gives the current state, and may read it from `env.unwrapped`. By default the state
                is the observation.
            max_states: An env with more states is refused.
            reward_range: The (low, high) that learners are told; by default that of the outcomes.
            return_range: A (low, high) that holds every discounted return; by default it is derived.
            action_names: The actions' labels, in index order.

        Example:
            >>> cliff = tg.MDP.from_env("CliffWalking-v1", gamma=1)
            >>> round(tg.planners.solve(cliff).start_value, 3)
            -13.0
        """
        from tabgym.mdp.build.gym_explorer import explored_parts

        gamma = checked_gamma(gamma)
        return MDP.from_parts(
            explored_parts(env, seed, key, max_states),
            gamma=gamma,
            reward_range=reward_range,
            return_range=return_range,
            action_names=action_names,
        )

    @staticmethod
    def load(path: PathLike, gamma: float | None = None, start: Any = None) -> MDP:
        """Read a model from a file.

        Args:
            path: A `.npz` that `save` wrote, a Cassandra `.mdp` file, or a CSV, Excel or Parquet table
                with the columns state, action, next_state, probability, reward and optionally terminated.
            gamma: The discount. A table needs it; for other formats it replaces the file's own.
            start: Replaces the file's start distribution.

        Raises:
            ModelError: If the file cannot be read. The message names the file, the line and the cause.
        """
        from tabgym.mdp.io import formats, npz_format

        if formats.has_suffix(path, *formats.TABLES):
            from tabgym.mdp.io.csv_format import load_csv

            if gamma is None:
                raise ModelError(
                    f"{path}: a table holds no discount, so give gamma (--gamma on the command line)"
                )
            return MDP.from_parts(load_csv(path), gamma=gamma, start=start)
        if not formats.has_suffix(path, ".npz"):
            from tabgym.support.parsing import located

            parts = formats.load_cassandra(path, gamma)
            with located(path):
                return MDP.from_parts(parts, start=start)
        archive = npz_format.load_npz(path)
        try:
            mdp = MDP.from_parts(archive.parts)
            if archive.horizon is not None:
                mdp = mdp.with_horizon(archive.horizon).replace(start=archive.start)
        except (TypeError, ValueError) as cause:
            raise ModelError(f"{path} is damaged: {cause}") from None
        return mdp.replace(gamma=gamma, start=start)

    def save(self, path: PathLike) -> None:
        """Write the model to a file.

        Args:
            path: A `.npz`, which keeps everything, or a `.csv`, which keeps the outcomes and their labels.
        """
        from tabgym.mdp.io.formats import save

        save(self, path)

    def to_arrays(self, sparse: bool = False) -> tuple[Any, Floats]:
        """Arrays P and R that have the same values as this model.

        Arrays know no termination, so terminal states become absorbing and pay 0. If an episode can end in a
        state that is not like that, it ends in one added last state instead. An unavailable action has an
        all-zero row and the reward -inf.

        Args:
            sparse: Whether P is a sparse (S*A, S) array rather than a dense (S, A, S) one.

        Returns:
            P, and the mean rewards R as (S, A).
        """
        from tabgym.mdp.io.exports import to_arrays

        return to_arrays(self, sparse)

    def to_gym_table(self) -> GymTable:
        """`P[state][action]`, a list of (probability, next state, reward, terminated), by index.

        It is empty for an unavailable action. A terminal state ends the episode again, as in FrozenLake.
        """
        from tabgym.mdp.io.exports import to_gym_table

        return to_gym_table(self)

    def replace(self, *, gamma: float | None = None, start: Any = None) -> MDP:
        """The same outcomes, shared and not copied, under another discount or start.

        Args:
            gamma: The new discount. A declared return range holds for the old one only, and is dropped.
            start: The new start, in any form that `MDP` takes.
        """
        changes: dict[str, Any] = {}
        if gamma is not None and (gamma := checked_gamma(gamma)) != self.gamma:
            changes.update(gamma=gamma, declared_return_range=None)
            changes["base"] = self.base and self.base.replace(gamma=gamma)
        if start is not None:
            changes["start"] = checked_start(self, start)
        return self._copy(**changes)

    def with_horizon(self, horizon: int) -> MDP:
        """The finite-horizon problem as an ordinary MDP, which every agent, planner and certificate takes.

        Its state `t * S + s`, named `(t, name)`, is state s after t steps, so `v.reshape(horizon, S)` gives
        values by time. The last step terminates. The discount stays as it is.

        Args:
            horizon: The number of steps in an episode.

        Example:
            >>> lake = tg.MDP.from_gym("FrozenLake-v1", gamma=1).with_horizon(100)
            >>> round(tg.planners.solve(lake).start_value, 2)
            0.74
        """
        horizon = checks.integer("horizon", horizon, 1)
        if self.horizon is not None:
            raise ModelError(f"the model already has a horizon of {self.horizon}: use mdp.base.with_horizon")
        timed = MDP(
            horizon * self.n_states,
            self.n_actions,
            unrolled(self.outcomes, self.n_states, self.n_actions, horizon),
            gamma=self.gamma,
            start=np.pad(self.start, (0, (horizon - 1) * self.n_states)),
            reward_range=self.reward_range,
            action_names=self._action_names,
            end_absorbing=False,
            costs=self.costs,
            aliases={
                first + state: first + shown
                for state, shown in self.aliases.items()
                for first in range(0, horizon * self.n_states, self.n_states)
            },
        )
        return timed._copy(
            horizon=horizon,
            base=self,
            terminal=read_only(np.tile(self.terminal, horizon)),
            _state_names=labels.TimedNames(horizon, self._state_names),
        )

    def with_outcomes(self, outcomes: Outcomes, **overrides: Any) -> MDP:
        """A model with other outcomes between the same states.

        Args:
            outcomes: The new outcomes.
            **overrides: Arguments of `MDP`. The others stay as they are, except the log and the declared
                return range, which describe the old outcomes.
        """
        parts = self.parts()._replace(outcomes=outcomes, log=None, return_range=None)
        return MDP(**(parts._asdict() | overrides))

    def parts(self) -> Parts:
        """The arguments that build this model again."""
        return Parts(
            self.n_states,
            self.n_actions,
            self._given,
            state_names=self._state_names,
            action_names=self._action_names,
            start=self.start,
            gamma=self.gamma,
            reward_range=self.reward_range,
            return_range=self.declared_return_range,
            layout=self.layout,
            end_absorbing=self._end_absorbing,
            costs=self.costs,
            log=self.log,
            observations=self.observations,
            aliases=self.aliases,
        )

    @property
    def as_given(self) -> MDP:
        """The model in which absorbing states absorb and end no episode; itself if that changes no outcome.

        Values are the same in both. Questions about the Markov chain itself are asked of this one.
        """
        if self._given is self.outcomes:
            return self
        return self._copy(
            outcomes=self._given,
            terminal=read_only(~self.has_actions),
            dense=lists_every_state(self._given, self.n_states),
            _end_absorbing=False,
        )

    @cached_property
    def state_names(self) -> tuple[Hashable, ...]:
        """The states' labels, in index order."""
        return tuple(self._state_names)

    @cached_property
    def action_names(self) -> tuple[Hashable, ...]:
        """The actions' labels, in index order."""
        return tuple(self._action_names)

    @property
    def return_range(self) -> tuple[float, float]:
        """(low, high) of the discounted return from any state with actions, under any policy and with no time limit.

        Unless it was declared, it is derived from which outcomes are possible. At gamma = 1 an end can be infinite.
        """
        return return_ranges(self)[:2]

    @cached_property
    def can_terminate(self) -> bool:
        """Whether any outcome ends an episode."""
        return bool(self.outcomes.terminated.any())

    @cached_property
    def step_cost(self) -> float:
        """The least cost of a step that does not end the episode, or 0 if not all such steps cost something."""
        continuing = self.outcomes.reward[~self.outcomes.terminated]
        return max(0.0, -float(continuing.max())) if len(continuing) else 0.0

    def fingerprint(self) -> str:
        """A hash of the outcomes, start, discount and declared ranges. Names do not enter it."""
        digest = hashlib.sha256(repr((self.n_states, self.gamma, self.reward_range)).encode())
        for array in (*self._given, self.start):
            digest.update(array.data)
        if self.declared_return_range or not self._end_absorbing:
            digest.update(repr((self.declared_return_range, self._end_absorbing)).encode())
        return digest.hexdigest()

    def state_index(self, state: Hashable) -> int:
        """The index of a state.

        Args:
            state: Its name or, if no state has that name, its index.
        """
        if (index := self._named_states.get(labels.plain(state))) is not None:
            return index
        return labels.index_of("state", state, self._state_names)

    @cached_property
    def _named_states(self) -> dict[Hashable, int]:
        names = self._state_names
        return {} if isinstance(names, range) else {name: index for index, name in enumerate(names)}

    def state_name(self, index: int) -> Hashable:
        """The label of one state. Unlike `state_names`, it builds no tuple of all of them.

        Args:
            index: The state's index.
        """
        return self._state_names[index]

    def name_pair(self, pair: int) -> str:
        """A state and an action in words, for messages.

        Args:
            pair: `s * n_actions + a`.
        """
        return labels.name_pair(pair, self._state_names, self._action_names)

    def _copy(self, **changes: Any) -> MDP:
        other = object.__new__(MDP)
        vars(other).update(self.__getstate__(), **changes)
        return other

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"an MDP is immutable, so {name} cannot be set: use replace(gamma=, start=)")

    def __deepcopy__(self, memo: dict[int, Any]) -> MDP:
        return self

    def __getstate__(self) -> dict[str, Any]:
        """The fields, without the cached properties."""
        return {name: value for name, value in vars(self).items() if not hasattr(MDP, name)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for array in (*self.outcomes, *self._given, *state.values()):
            if isinstance(array, np.ndarray):
                read_only(array)

    def _repr_html_(self) -> str:
        return notebook.mdp_table(self, repr(self))

    def __repr__(self) -> str:
        size = f"{self.n_states} states, {self.n_actions} actions, {len(self.outcomes.reward)} outcomes"
        horizon = f", horizon={self.horizon}" if self.horizon else ""
        return f"MDP({size}, gamma={self.gamma:g}{horizon})"


def _checked_aliases(aliases: Mapping[int, int], available: Bools) -> dict[int, int]:
    if not aliases:
        return {}
    states, shown = checks.indices("aliases", list(aliases.items()), len(available), ModelError).T
    if np.isin(shown, states).any() or (available[states] != available[shown]).any():
        raise ModelError("a state must be shown as one that has the same actions and no alias of its own")
    return dict(zip(states.tolist(), shown.tolist(), strict=True))


_WAYS_TO_AN_MDP = {
    "AggregateMDP": "its to_mdp() makes one, and tg.planners.plan_on_clusters solves it as it is",
    "FactoredMDP": "its flatten() makes one",
    "MarkovGame": "its against(opponent) makes one, and tg.planners.shapley solves it as it is",
    "POMDP": "its mdp has the state in view, and tg.planners.point_based solves it as it is",
    "SimulatorEnv": (
        "it has no table; tg.agents.CertaintyEquivalence solves it from samples, and tg.agents.PhasedTD "
        "evaluates a policy"
    ),
    "TransitionLog": "its fit(gamma) makes one",
    "DataFrame": "MDP.from_transitions makes one of a log, and MDP.from_outcomes of a model's rows",
}


def require_mdp(mdp: MDP) -> MDP:
    """`mdp`, if it is one."""
    if not isinstance(mdp, MDP):
        kind = type(mdp).__name__
        way = _WAYS_TO_AN_MDP.get(kind, "MDP.from_gym makes one of an env or an id, and MDP.load of a file")
        raise ValueError(f"expected an MDP, not a {kind}: {way}")
    return mdp
