"""Many seeds of one agent, advanced together."""

import operator
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from tabgym.agents.core.agent import BaseAgent
from tabgym.agents.core.driving.drivers import CompiledDriver, Prepared
from tabgym.agents.core.driving.episode_log import LONGEST_EPISODE, record_until
from tabgym.agents.core.driving.loops import DONE, RECORD_FULL, STATUS, WANTED, new_progress
from tabgym.agents.core.driving.pauses import after_steps, needs_deflation, steps_before_pause
from tabgym.agents.core.online import OnlineAgent
from tabgym.errors import DivergenceError
from tabgym.support.interrupts import held_back
from tabgym.support.pacing import Pace


class AgentBatch:
    """Agents that learn side by side. Each gets exactly the result that it would get alone.

    Those that share a compiled loop are served by one call, without the GIL.

    Args:
        agents: Agents of any kinds, each on its own env.

    Attributes:
        diverged: The errors of the agents that could not go on, by position. They are left out from then on.
    """

    def __init__(self, agents: Sequence[BaseAgent]) -> None:
        self.agents: list[Any] = list(agents)
        self.diverged: dict[int, DivergenceError] = {}
        self._pace = Pace()
        self._others = [i for i, agent in enumerate(agents) if not _is_compiled(agent)]
        self._group()

    def advance(self, total: int) -> bool:
        """Learn for a fraction of a second towards `total` transitions each. Returns whether all are there."""
        with held_back():
            if any(self._advance_alone(i, total - self.agents[i].steps) for i in self._others):
                return False
            return all(
                self._advance_together(cohort, [total - agent.steps for agent in cohort.agents])
                for cohort in self._current_cohorts()
            )

    def advance_episodes(self, total: int) -> bool:
        """The same for online agents and `total` episodes each, which are recorded."""
        with held_back():
            wanted = [LONGEST_EPISODE * self._records_until(i, total) for i in range(len(self.agents))]
            if not any(self._advance_alone(i, wanted[i]) for i in self._others):
                for cohort in self._current_cohorts():
                    self._advance_together(cohort, [wanted[i] for i in cohort.members])
        return all(agent.episodes >= total or i in self.diverged for i, agent in enumerate(self.agents))

    def _records_until(self, i: int, total: int) -> bool:
        try:
            return i not in self.diverged and record_until(self.agents[i], total)
        except DivergenceError as error:
            self.diverged[i] = error
            return False

    def _current_cohorts(self) -> list["_Cohort"]:
        if self._grouped_without != len(self.diverged) or not all(map(_Cohort.holds, self._cohorts)):
            self._group()
        return self._cohorts

    def _group(self) -> None:
        by_kind: dict[Hashable, list[int]] = {}
        for i in sorted({*range(len(self.agents))} - {*self._others, *self.diverged}):
            by_kind.setdefault(self.agents[i].driver.prepared(self.agents[i]).kind, []).append(i)
        self._cohorts = [_Cohort(members, [self.agents[i] for i in members]) for members in by_kind.values()]
        self._grouped_without = len(self.diverged)

    def _advance_alone(self, i: int, missing: int) -> bool:
        try:
            return i not in self.diverged and missing > 0 and bool(self.agents[i].advance(missing))
        except DivergenceError as error:
            self.diverged[i] = error
            return False

    def _advance_together(self, cohort: "_Cohort", missing: list[int]) -> bool:
        agents = cohort.agents
        if (most := max(missing)) <= 0:
            return True
        allowed = list(map(steps_before_pause, agents, missing)) if cohort.deflates else missing
        with self._pace.timed(most * len(agents)) as steps:
            progress = new_progress(np.minimum(allowed, max(steps // len(agents), 1)))
            cohort.prepared[0].run(cohort.addresses, progress)
        taken = progress[:, DONE].tolist()
        for agent, done in zip(agents, taken, strict=True):
            agent.driver.count(agent, done)
        if cohort.deflates or (progress[:, STATUS] & ~RECORD_FULL).any():
            self._respond(cohort, progress.tolist())
        return all(map(operator.ge, taken, missing))

    def _respond(self, cohort: "_Cohort", progress: list[list[int]]) -> None:
        """Let each agent replan or deflate, even if another raises."""
        failure = None
        for i, agent, row in zip(cohort.members, cohort.agents, progress, strict=True):
            try:
                if row[WANTED] > 0:
                    after_steps(agent, agent.driver.checked_status(agent, row))
            except DivergenceError as error:
                self.diverged[i] = error
            except Exception as error:
                failure = failure or error
        if failure:
            raise failure


class _Cohort:
    """The agents that one compiled call can serve, and their positions in the batch."""

    def __init__(self, members: list[int], agents: list[Any]) -> None:
        self.members, self.agents = members, agents
        self.prepared: list[Prepared] = [agent.driver.prepared(agent) for agent in agents]
        self.addresses = np.array([prepared.addresses for prepared in self.prepared])
        self.deflates = any(map(needs_deflation, agents))

    def holds(self) -> bool:
        """Whether no agent has had its tables or its env replaced."""
        return all(
            agent.driver.prepared(agent) is prepared
            for agent, prepared in zip(self.agents, self.prepared, strict=True)
        )


def compile_loop(agent: Any) -> None:
    """Compile an agent's loop on a table, if it has one, without taking a step."""
    if _is_compiled(agent):
        agent.driver.run(agent, 0)


def _is_compiled(agent: BaseAgent) -> bool:
    return (
        isinstance(agent, OnlineAgent)
        and type(agent).advance is OnlineAgent.advance
        and isinstance(agent.driver, CompiledDriver)
    )
