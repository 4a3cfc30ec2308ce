"""Building, training and restoring the agents of one configuration."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym

from tabgym.agents.core.agent import BaseAgent
from tabgym.agents.core.batch import AgentBatch
from tabgym.agents.core.online import OnlineAgent
from tabgym.errors import DivergenceError
from tabgym.support.arrays import Array

COUNTERS = {"transitions": "steps", "episodes": "episodes", "phases": "phases"}
"""For each unit, the attribute of an agent that counts it."""
METHODS = {"transitions": "learn_to", "episodes": "learn_to_episode"}
"""For a unit, the method of an agent that learns up to a total of it."""


class Snapshot(NamedTuple):
    """An agent's state, on its way to the checkpoint `position` or at it."""

    position: int
    arrays: dict[str, Array]


@dataclass(frozen=True)
class Learner:
    """All that decides how a seed learns.

    Attributes:
        unit: What the checkpoints count: "transitions", "episodes" or "phases".
        budget: The length of the run that the agent plans for.
    """

    agent: type[BaseAgent]
    make_env: Callable[[], gym.Env[Any, Any]]
    settings: dict[str, Any]
    unit: str
    budget: int

    def untold(self, seed: int) -> BaseAgent:
        """A fresh agent on its own env, which has not yet heard of the budget."""
        return self.agent(self.make_env(), seed=seed, **self.settings)

    def tell(self, agent: BaseAgent) -> BaseAgent:
        """Let a fresh agent plan for the budget."""
        if self.unit == "transitions":
            agent.plan_budget(self.budget)
        elif self.unit == "episodes" and isinstance(agent, OnlineAgent):
            agent.learn_to_episode(0)  # refuses an env whose episodes never end
        elif self.unit == "episodes" or not hasattr(agent, "phases"):
            others = "steps= or phases=" if hasattr(agent, "phases") else "steps="
            raise ValueError(f"{self.agent.__name__} does not count {self.unit}: give the run {others}")
        return agent

    def build(self, seed: int, snapshot: Snapshot | None = None) -> BaseAgent:
        """The agent of a seed, untrained or as it was in `snapshot`."""
        agent = self.tell(self.untold(seed))
        if snapshot is not None:
            agent.restore_state(snapshot.arrays)
        return agent

    def learn_to(self, batch: AgentBatch, position: int, between: Callable[[], None] = lambda: None) -> None:
        """Train agents up to a checkpoint, or until they diverge. `between` is called often, and may raise to pause."""
        together = self._learns_in_batches()
        advance = batch.advance if self.unit == "transitions" else batch.advance_episodes
        while together and not advance(position):
            between()
        for i, agent in enumerate(batch.agents):
            if i not in batch.diverged:
                try:
                    if self.unit == "phases":
                        _learn_phases(agent, position, between)
                    elif not together:
                        getattr(agent, METHODS[self.unit])(position, between)
                    agent.check_divergence()
                except DivergenceError as error:
                    batch.diverged[i] = error

    def _learns_in_batches(self) -> bool:
        """A batch stands in for the agents' own method, unless their class has overridden that."""
        name = METHODS.get(self.unit)
        return name is not None and getattr(self.agent, name) is getattr(OnlineAgent, name)

    def position_of(self, agent: BaseAgent) -> int:
        """How far an agent has come, in the run's unit."""
        return int(getattr(agent, COUNTERS[self.unit]))


def _learn_phases(agent: Any, position: int, between: Callable[[], None]) -> None:
    while agent.phases < position:
        # Calls grow with the phases done, so they stay few and yet pause soon.
        agent.learn(phases=min(position - agent.phases, 1 + agent.phases // 16))
        between()


def snapshot_of(agent: BaseAgent, position: int) -> Snapshot | None:
    """A copy of an agent's state, or None if it has no file format."""
    try:
        arrays = agent.export_state()
    except ValueError:
        return None
    return Snapshot(position, {name: array.copy() for name, array in arrays.items()})
