"""What the online learners of action values share."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np

from tabgym.agents.core.exploration import Exploration, count_state, exploration, explore
from tabgym.agents.core.online import OnlineAgent
from tabgym.agents.core.schedules import (
    POLYNOMIAL,
    VISITS,
    Decay,
    Rate,
    Schedule,
    current,
    step_size,
    visit,
)
from tabgym.agents.core.settings import is_built_in
from tabgym.bounds.ranges import value_range
from tabgym.support import checks
from tabgym.support.arrays import Array, Floats, Ints, aligned_zeros
from tabgym.support.jit import inline
from tabgym.support.streams import Stream

CAUTIOUS = Decay(0.1, 0.6, delay=50)
BOLD = Decay(1.0, 0.6, delay=10)


class Tables(NamedTuple):
    """Action values and how they are learned. An algorithm that needs more keeps it in `memory`."""

    q: Floats
    visits: Ints
    gamma: float
    alpha: Rate
    exploration: Exploration
    memory: Any


@inline
def act(t: Tables, state: int, rng: Stream) -> int:
    """Follow the behaviour policy."""
    return explore(t.exploration, t.q, state, rng)


@inline
def next_step_size(t: Tables, state: int, action: int) -> float:
    """Count a visit to the pair, and return its step size."""
    count_state(t.exploration, state)
    return visit(t.alpha, t.visits, (state, action))


@inline
def current_step_size(t: Tables, state: int, action: int) -> float:
    """The pair's step size, without counting a visit."""
    return current(t.alpha, t.visits, (state, action))


class ControlAgent(OnlineAgent):
    """An online learner of Q*. `alpha`, `epsilon` and `temperature` can be assigned at any time.

    Args:
        alpha: The step size: a number or a schedule, whose visits are those to a state-action pair. By default
            it is 1 / n^0.6 at the n-th visit, and at gamma = 1 without a horizon it is `Decay(0.1, 0.6, delay=50)`,
            or `Decay(1, 0.6, delay=10)` where every step has a cost.
        epsilon: The probability of a random action: a number or a schedule, whose visits are those to a state.
            By default it is 0.3.
        temperature: If given, actions are drawn by softmax in place of epsilon-greedy. A number or a schedule.
        initial_value: A number, an (S, A) table, or "optimistic" for the largest possible value. By default it
            is the largest reward, which draws the agent to sparse rewards; it is 0 if that is negative or
            unknown. At gamma = 1 without a horizon it is 0, except for an on-policy agent on an MDP with loops
            that pay nothing.
    """

    tables: Tables
    saved: ClassVar[Mapping[str, str]] = {
        "q": "tables.q",
        "visits": "tables.visits",
        "alpha": "tables.alpha",
        "softmax": "tables.exploration.softmax",
        "exploration": "tables.exploration.decay",
        "state_visits": "tables.exploration.visits",
        "memory": "tables.memory",
    }

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "rule" in vars(cls) and "deflates" not in vars(cls):
            cls.deflates = is_built_in(cls)  # a user's rule may give loops a value on purpose

    def __init__(
        self,
        env: gym.Env[Any, Any],
        *,
        alpha: Schedule | None = None,
        epsilon: Schedule | None = None,
        temperature: Schedule | None = None,
        initial_value: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(env, **options)
        if temperature is not None and epsilon is not None:
            raise ValueError("give epsilon or temperature, not both")
        if alpha is None:
            self.record_setting("alpha", alpha := self.default_alpha())
        if epsilon is None and temperature is None:
            self.record_setting("epsilon", epsilon := self.default_epsilon())
        if initial_value is None:
            self.record_setting("initial_value", initial_value := self.default_initial_value())
        if isinstance(initial_value, str):
            checks.choice("initial_value", initial_value, ["optimistic"])
            initial_value = self._largest_value()
        q = self.new_table(initial_value, self.task.available.shape)
        rate = step_size(alpha, self.gamma)
        how = exploration(epsilon, temperature, self.gamma, len(q))
        self.tables = Tables(q, aligned_zeros(q.shape, np.int64), self.gamma, rate, how, 0)

    def default_alpha(self) -> Schedule:
        """The step size if none is given."""
        if self.task.errors_fade:
            return POLYNOMIAL
        # Large steps leave a maximisation bias, which only step costs remove. Those add up over a whole path, so
        # the values have far to go.
        return BOLD if self.task.charges_steps else CAUTIOUS

    def default_epsilon(self) -> Schedule:
        """The exploration rate if none is given."""
        return 0.3

    def default_initial_value(self) -> Any:
        """The initial value if none is given."""
        # Without a discount, optimism wears off slowly wherever episodes are long.
        return (
            max(self.task.reward_range[1], 0.0) if self.task.reward_range and self.task.errors_fade else 0.0
        )

    def change_setting(self, name: str, value: Any) -> None:
        t = self.tables
        if name == "alpha":
            self.tables = t._replace(alpha=self.caught_up(step_size(value, self.gamma)))
        elif name in ("epsilon", "temperature"):
            if value is None:
                raise ValueError(
                    f"{name} cannot be None: assign a number or a schedule to epsilon or temperature"
                )
            given = {"epsilon": None, "temperature": None, name: value}
            how = exploration(given["epsilon"], given["temperature"], self.gamma, len(t.q))
            rate, visits = self.caught_up(how.decay), t.exploration.visits
            self.tables = t._replace(exploration=Exploration(how.softmax, rate, visits))
            for setting, chosen in given.items():
                self.record_setting(setting, chosen)
        else:
            super().change_setting(name, value)

    def tables_by_state(self) -> list[Array]:
        t, unused = self.tables, []
        if t.alpha.clock != VISITS:
            unused.append(t.visits)
        if t.exploration.decay.clock != VISITS:
            unused.append(t.exploration.visits)
        return [table for table in super().tables_by_state() if not any(table is other for other in unused)]

    def choose(self, states: Ints, deterministic: bool) -> Ints:
        if deterministic and self.gamma < 1 and self.target_policy is None:
            # A large model is spared a whole `policy` per call.
            return np.asarray(self.tables.q[states].argmax(1))
        if deterministic or self.rule.act is not act:
            return super().choose(states, deterministic)
        # This `act` writes nothing, so it needs no copy of the tables.
        t = self.tables
        return np.array([explore(t.exploration, t.q, s, self._acting_rng) for s in states], np.int64)

    def _largest_value(self) -> float:
        if not self.task.errors_fade:
            raise ValueError("at gamma = 1 no largest value is known: give initial_value as a number")
        rewards = self.task.declared_rewards("an optimistic start")
        if self.gamma == 1:
            return min(max(rewards[1], 0.0) * (self.task.horizon or 1), self.return_ranges().high)
        return value_range(self.gamma, rewards, self.task.can_terminate).high
