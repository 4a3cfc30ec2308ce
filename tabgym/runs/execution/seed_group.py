"""The unit of work: some seeds of one configuration, which learn and are measured together."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabgym.agents.core.agent import BaseAgent
from tabgym.agents.core.batch import AgentBatch
from tabgym.envs.simulator import SimulatorError
from tabgym.runs.execution.cells import Cell
from tabgym.runs.execution.learner import Learner, Snapshot, snapshot_of
from tabgym.runs.scoring.metrics import Checkpoint
from tabgym.runs.scoring.scorer import ERRORS, Scorer
from tabgym.support.arrays import Array, Floats
from tabgym.support.garbage import collection_paused


@dataclass(frozen=True)
class Job:
    """All that a worker needs to run any seed of a configuration.

    Attributes:
        compiled: Whether its agents learn without the GIL.
        resumable: Whether its agents go on from a snapshot exactly as they would have without one.
        size: The entries of one agent's table.
        pictured_seed: The seed whose final tables are kept for pictures, if any.
    """

    learner: Learner
    scorer: Scorer
    checkpoints: list[int]
    compiled: bool
    resumable: bool
    size: int
    pictured_seed: int | None = None


class _PauseError(Exception):
    """The time slice is over."""


class SeedGroup:
    """Seeds that lack the same checkpoints. Each seed's result is the same in any group, and in any process.

    Args:
        key: The name of the job.
        seeds: The seeds.
        pending: The positions, in the job's list of checkpoints, of those to measure.
        snapshots: Where seeds start from. The others start untrained.

    Attributes:
        agents: The agents by seed, once they have been built in this process.
        resumed: The seeds that started from a snapshot.
        share_done: How much of the work is done, from 0 to 1.
        busy: Whether a time slice is under way, or was cut short by an error.
    """

    def __init__(
        self, key: str, seeds: list[int], pending: list[int], snapshots: dict[int, Snapshot]
    ) -> None:
        self.key, self.seeds, self.pending, self.snapshots = key, seeds, pending, snapshots
        self.agents: dict[int, BaseAgent] = {}
        self.resumed = set(snapshots)
        self.share_done = 0.0
        self.busy = False
        self._batch = AgentBatch([])
        self._measured = 0
        self._seconds_so_far = 0.0
        self._curves: dict[str, Floats] = {}
        self._samples = np.zeros((len(seeds), len(pending)), np.int64)
        self._seconds = np.zeros(len(pending))
        self._divergence: dict[int, str] = {}
        self._tables: dict[int, dict[str, Array]] = {}
        self._memo: dict[str, Any] = {}

    @property
    def finished(self) -> bool:
        """Whether every pending checkpoint is measured."""
        return self._measured == len(self.pending)

    def advance(self, job: Job, seconds: float) -> None:
        """Learn and measure until the group is finished, or for about `seconds`."""
        self.busy = True
        if not self.agents:
            alive = [seed for seed in self.seeds if seed not in self._divergence]
            with collection_paused():
                self.agents = {seed: job.learner.build(seed, self.snapshots.get(seed)) for seed in alive}
                self._batch = AgentBatch(list(self.agents.values()))
        self.snapshots = {}
        deadline = time.perf_counter() + seconds

        def pause_if_due() -> None:
            if time.perf_counter() > deadline:
                raise _PauseError

        try:
            while not self.finished:
                self._learn(job, pause_if_due)
                self._measure(job)
                pause_if_due()
        except _PauseError:
            pass
        reached = [job.learner.position_of(agent) for agent in self.agents.values()] or [0]
        self.share_done = 1.0 if self.finished else min(np.mean(reached) / job.checkpoints[-1], 1.0)
        self.busy = False

    def take_snapshots(self, job: Job) -> bool:
        """Record the agents' states in `snapshots`. Returns whether every agent has one."""
        position = job.checkpoints[self.pending[min(self._measured, len(self.pending) - 1)]]
        for seed, agent in self.agents.items():
            if seed not in self.snapshots and (snapshot := snapshot_of(agent, position)):
                self.snapshots[seed] = snapshot
        return self.snapshots.keys() >= self.agents.keys()

    def cells(self, job: Job) -> dict[int, Cell]:
        """What each seed has given so far."""
        done = slice(self._measured)
        steps = np.array(job.checkpoints)[self.pending][done]
        present: dict[str, Any] = {
            tag: ~np.isnan(table[:, done]).all(1) for tag, table in self._curves.items()
        }
        return {
            seed: Cell(
                steps,
                {tag: table[row, done] for tag, table in self._curves.items() if present[tag][row]},
                self._samples[row, done],
                self._seconds[done],
                job.checkpoints[-1] if self.finished else 0,
                self._divergence.get(seed, ""),
                self._tables.get(seed, {}),
            )
            for row, seed in enumerate(self.seeds)
        }

    def release(self) -> None:
        """Free the memory of a finished group's agents."""
        self.agents, self.snapshots, self._batch = {}, {}, AgentBatch([])

    def _learn(self, job: Job, between: Callable[[], None]) -> None:
        position = job.checkpoints[self.pending[self._measured]]
        started = time.perf_counter()
        try:
            job.learner.learn_to(self._batch, position, between)
        except SimulatorError:
            self.busy = False  # agents keep their samples through such a fault, so they can be stored
            raise
        finally:
            self._seconds_so_far += (time.perf_counter() - started) / len(self.seeds)
            if self._batch.diverged:
                seeds = list(self.agents)
                for i, error in self._batch.diverged.items():
                    self._give_up(job, seeds[i], str(error))
                self._batch = AgentBatch(list(self.agents.values()))

    def _give_up(self, job: Job, seed: int, reason: str) -> None:
        """Stop a seed that has diverged. Its errors are infinite from here on."""
        row = self.seeds.index(seed)
        rest = slice(self._measured, None)
        self._samples[row, rest] = self.agents.pop(seed).steps
        self._divergence[seed] = reason
        for tag in job.scorer.tags:
            if tag in ERRORS:
                self._curve(tag)[row, rest] = np.inf
        self._curve("diverged")[row, rest] = 1.0

    def _measure(self, job: Job) -> None:
        column, index = self._measured, self.pending[self._measured]
        final = index == len(job.checkpoints) - 1
        if agents := list(self.agents.values()):
            rows = [self.seeds.index(seed) for seed in self.agents] if self._divergence else slice(None)
            interval = job.checkpoints[index - 1] if index else 0, job.checkpoints[index]
            for tag, values in job.scorer(Checkpoint(agents, interval, final, self._memo)).items():
                self._curve(tag)[rows, column] = values
            self._samples[rows, column] = [agent.steps for agent in agents]
        if final and job.pictured_seed in self.agents:
            self._tables[job.pictured_seed] = job.scorer.tables(self.agents[job.pictured_seed])
        self._seconds[column] = self._seconds_so_far
        self._measured += 1
        if self.finished:
            self._memo = {}

    def _curve(self, tag: str) -> Floats:
        if tag not in self._curves:
            self._curves[tag] = np.full(self._samples.shape, np.nan)
        return self._curves[tag]

    def __getstate__(self) -> dict[str, Any]:
        """Agents travel between processes as snapshots."""
        return {**vars(self), "agents": {}, "_batch": AgentBatch([])}
