"""Dyna-Q (Sutton 1990)."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym

from tabgym.agents.control import q_learning
from tabgym.agents.control.base import CAUTIOUS, ControlAgent, Tables, act, current_step_size
from tabgym.agents.control.common.learned_model import (
    PAIRS,
    Model,
    enlarged,
    is_full,
    new_model,
    observe,
    simulate,
)
from tabgym.agents.core.exploration import best_value
from tabgym.agents.core.rule import Rule
from tabgym.agents.core.schedules import POLYNOMIAL, Schedule
from tabgym.support import checks
from tabgym.support.jit import inline
from tabgym.support.streams import Stream, below


class Memory(NamedTuple):
    """The model, and how often it is sampled per real step."""

    model: Model
    planning_steps: int


@inline
def update(
    t: Tables, s: int, a: int, r: float, s2: int, terminated: bool, truncated: bool, rng: Stream
) -> bool:
    """A Q-learning step on the real transition, then more on simulated ones, which no schedule counts."""
    model, planning_steps = t.memory
    q_learning.update(t, s, a, r, s2, terminated, truncated, rng)
    observe(model, s, a, r, s2, terminated)
    for _ in range(planning_steps):
        pair = below(rng, model.sizes[PAIRS])
        s, a = model.tried[pair, 0], model.tried[pair, 1]
        r, s2, terminated = simulate(model, s, a, rng)
        target = r if terminated else r + t.gamma * best_value(t.q, s2)
        t.q[s, a] += current_step_size(t, s, a) * (target - t.q[s, a])
    return is_full(model)


class DynaQ(ControlAgent):
    """Q-learning that also learns a model, and updates on transitions simulated from it.

    Args:
        planning_steps: The number of simulated transitions per real one.
        model: "counts" draws each pair's outcomes as often as they were seen, which suits any stationary env.
            "latest" is the textbook's model for a deterministic env: it repeats the last outcome.
        alpha: The step size: a number or a schedule, whose visits are the real ones to a pair. By default it is
            1 / n^0.6, and at gamma = 1 without a horizon it is Q-learning's divided by 1 + `planning_steps`.

    Example:
        >>> env = gym.make("tabgym/DynaMaze-v0")
        >>> agent = tg.agents.DynaQ(env, planning_steps=50, epsilon=0.1, seed=0).learn(episodes=50)
        >>> int(agent.episode_log["length"].min())
        14
    """

    rule = Rule(act, update)
    can_diverge = False
    saved: ClassVar[Mapping[str, str]] = {
        "memory": "tables.memory.model",
        "memory.planning_steps": "tables.memory.planning_steps",
    }

    def __init__(
        self, env: gym.Env[Any, Any], *, planning_steps: int = 10, model: str = "counts", **options: Any
    ) -> None:
        planning_steps = checks.integer("planning_steps", planning_steps, 0, 10**6)
        super().__init__(env, **options)
        self.remember(Memory(new_model(self.tables.q.shape, model), planning_steps))

    def default_alpha(self) -> Schedule:
        if self.task.errors_fade or self.task.charges_steps:
            return POLYNOMIAL
        # Planning repeats the luck of the first samples, and no discount would remove the bias that this leaves.
        return CAUTIOUS._replace(start=CAUTIOUS.start / (1 + self.settings["planning_steps"]))

    def replan(self) -> None:
        """Make room for more outcomes."""
        memory = self.tables.memory
        self.remember(memory._replace(model=enlarged(memory.model)))
