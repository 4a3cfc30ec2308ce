"""Turning the arguments of `tg.run` into jobs, and the missing cells into groups of seeds."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tabgym
from tabgym.agents.core.agent import BaseAgent
from tabgym.agents.core.batch import compile_loop
from tabgym.errors import ModelError
from tabgym.runs.execution import arguments, identity
from tabgym.runs.execution.arguments import AgentSpec
from tabgym.runs.execution.cells import Cell
from tabgym.runs.execution.entries import Entry
from tabgym.runs.execution.folder import Folder
from tabgym.runs.execution.learner import Learner, snapshot_of
from tabgym.runs.execution.seed_group import Job, SeedGroup
from tabgym.runs.scoring.metrics import Score
from tabgym.runs.scoring.problem import Problem
from tabgym.runs.scoring.scorer import CERTIFICATES, NEED_TRUTH, TAGS, Scorer
from tabgym.support import checks

KEY_LENGTH = 20
USUAL_GROUP = 8
"""The seeds in a group of agents that hold the GIL."""
SMALLEST_COMPILED_GROUP = 16
"""Enough seeds to hide each other's waits for memory on a large model."""
LARGEST_GROUP = 64
CACHED_ENTRIES = 96_000
"""Compiled seeds form larger groups, which share the cost of each call, while their tables fit a core's cache."""
GROUP_ENTRIES = 2**25
"""The most table entries that the agents of one group hold together."""
UNREADABLE_NOTE = "The agent, a setting or the env cannot be fingerprinted, so a later call starts again."


class Request(NamedTuple):
    """The arguments of `tg.run` that all configurations share, once they are checked."""

    unit: str
    checkpoints: list[int]
    points: int | None
    seeds: list[int]
    metrics: list[str] | None
    delta: float
    score: Score | None
    study: bool


class _Pairing(NamedTuple):
    """An agent on a problem. `run` describes all that decides its cells, apart from its settings."""

    agent_name: str
    agent: type[BaseAgent]
    problem_name: str
    problem: Problem
    make_env: Callable[[], Any]
    run: dict[str, Any]


class Plan:
    """An entry for each configuration, and a job for each distinct key.

    Every configuration is built and solved here, so that a mistake shows before any work or any file.
    """

    def __init__(
        self,
        agents: Mapping[str, AgentSpec],
        problems: Mapping[str, Problem],
        params: Mapping[str, Any],
        grid: Mapping[str, list[Any]],
        request: Request,
        folder: Folder | None,
    ) -> None:
        self.request, self.folder = request, folder
        self.entries: list[Entry] = []
        self.jobs: dict[str, Job] = {}
        if folder is not None and folder.unit not in (None, request.unit):
            raise ValueError(f"{folder.path} counts {folder.unit}, not {request.unit}: choose another logdir")
        self._stored = {entry.key: entry for entry in folder.entries} if folder else {}
        self._columns = ["agent", "problem", *grid] if request.study else list(grid)
        shares = arguments.share_out(agents, params, grid)
        n_points = sum(math.prod(map(len, own.values())) for _, own in shares.values())
        checks.integer(
            "seeds x configurations", len(request.seeds) * len(problems) * n_points, 1, arguments.MAX_CELLS
        )
        for agent_name, problem_name in itertools.product(agents, problems):
            own_params, own_grid = shares[agent_name]
            try:
                pairing = self._pair(
                    agent_name, agents[agent_name].agent, problem_name, problems[problem_name]
                )
                for values in itertools.product(*own_grid.values()):
                    self._add(pairing, own_params, dict(zip(own_grid, values, strict=True)))
            except ValueError as error:
                if request.study:
                    error.args = (f"{agent_name} on {problem_name}: {error}",)
                raise
        self._check_metrics()

    def groups(self, cells: Mapping[str, Mapping[int, Cell]], workers: int) -> list[SeedGroup]:
        """The work that is missing, in enough pieces to keep the workers busy."""
        by_pending = collections.defaultdict(list)
        for key, job in self.jobs.items():
            everything = tuple(range(len(job.checkpoints)))
            for seed in self.request.seeds:
                pending = everything
                if seed in cells[key]:
                    measured = set(cells[key][seed].steps.tolist())
                    pending = tuple(i for i in everything if job.checkpoints[i] not in measured)
                if pending:
                    by_pending[key, pending].append(seed)
        return [
            SeedGroup(key, part, list(pending), self._snapshots(key, part, pending[0]))
            for (key, pending), seeds in by_pending.items()
            for part in _split(seeds, self.jobs[key], workers / len(by_pending))
        ]

    def _snapshots(self, key: str, seeds: list[int], first: int) -> dict[int, Any]:
        job = self.jobs[key]
        if self.folder is None or key not in self._stored or not job.resumable:
            return {}
        found = {seed: self.folder.load_snapshot(key, seed, job.checkpoints[first]) for seed in seeds}
        return {seed: snapshot for seed, snapshot in found.items() if snapshot}

    def _pair(self, agent_name: str, agent: type[BaseAgent], problem_name: str, problem: Problem) -> _Pairing:
        request, make_env = self.request, problem.env_maker(agent)
        run = {
            "agent": f"{agent.__name__}#{identity.digest(agent)}",
            "rule": identity.digest(getattr(agent, "rule", None)),
            **identity.describe_env(make_env()),
            "metrics": request.metrics,
            "delta": request.delta,
            "score": request.score and identity.digest(request.score),
            "tabgym": tabgym.__version__,
        }
        return _Pairing(agent_name, agent, problem_name, problem, make_env, run)

    def _add(self, pairing: _Pairing, params: dict[str, Any], point: dict[str, Any]) -> None:
        """Add the job and the entry of one configuration."""
        request, problem = self.request, pairing.problem
        learner = Learner(
            pairing.agent, pairing.make_env, params | point, request.unit, request.checkpoints[-1]
        )
        probe = learner.untold(request.seeds[0])
        resumable = probe.resumes_exactly and snapshot_of(probe, 0) is not None
        key, notes = self._key(probe, learner, pairing.run, resumable)
        if stored := self._stored.get(key):
            learner = dataclasses.replace(learner, budget=stored.budget)
        learner.tell(probe)
        if probe.stays_compiled:
            # No seed's time then includes compiling, and a helper process has time to compile the metrics.
            compile_loop(probe)
        truth, scores = problem.scoring(probe.env, probe)
        choices = request.score, request.metrics, request.delta, request.unit
        scorer = Scorer(probe, truth, scores, *choices, self._columns)
        job = self.jobs[key] = Job(
            learner=learner,
            scorer=scorer,
            checkpoints=self._checkpoints(stored),
            compiled=probe.stays_compiled,
            resumable=resumable,
            size=probe.task.available.size if hasattr(probe, "task") else 1,
            pictured_seed=request.seeds[0] if self.folder else None,
        )
        settings = _settings_of(probe)
        optimal, uniform = scorer.reference_values
        entry = Entry(
            key=key,
            agent=pairing.agent_name,
            problem=pairing.problem_name,
            study=request.study,
            point={name: identity.label(value) for name, value in point.items()},
            params={name: identity.describe(value) for name, value in params.items()},
            settings=settings,
            run=pairing.run,
            checkpoints=job.checkpoints,
            points=request.points,
            budget=learner.budget,
            notes=[
                *problem.notes(pairing.agent),
                *scorer.notes,
                *notes,
                *self._budget_notes(learner, settings),
            ],
            optimal_value=repr(optimal),
            uniform_value=repr(uniform),
        )
        self.entries.append(entry)

    def _key(
        self, probe: BaseAgent, learner: Learner, run: dict[str, Any], resumable: bool
    ) -> tuple[str, list[str]]:
        """A hash of all that decides the cells, and a note if it cannot be trusted to recur."""
        if self.folder is None:
            return str(len(self.entries)), []
        given = probe.settings | learner.settings
        settings = {name: identity.digest(value) for name, value in sorted(given.items()) if name != "seed"}
        text = repr((run, settings))
        key = identity.digest(text)[:KEY_LENGTH]
        # An agent that plans for its budget keeps the old plan only where the old run can be continued or cut short.
        if learner.unit == "transitions" and type(probe).plan_budget is not BaseAgent.plan_budget:
            stored = self._stored.get(key)
            shorter = stored and learner.budget < stored.budget and learner.budget not in stored.checkpoints
            if shorter or not resumable:
                key = identity.digest((text, learner.budget))[:KEY_LENGTH]
        return key, [UNREADABLE_NOTE] if identity.UNREADABLE in text else []

    def _checkpoints(self, stored: Entry | None) -> list[int]:
        """A configuration that grows keeps its checkpoints, and takes the new ones that lie past them."""
        asked = self.request.checkpoints
        if stored is None or (asked[-1] < stored.checkpoints[-1] and asked[-1] not in stored.checkpoints):
            return asked
        old = [step for step in stored.checkpoints if step <= asked[-1]]
        if self.request.points is not None and self.request.points == stored.points:
            return old + [step for step in asked if step > old[-1]]
        return sorted({*old, *asked}) if asked[-1] > stored.checkpoints[-1] else asked

    def _budget_notes(self, learner: Learner, settings: dict[str, Any]) -> list[str]:
        last = self.request.checkpoints[-1]
        if learner.budget == last:
            return []
        fresh = _settings_of(dataclasses.replace(learner, budget=last).build(self.request.seeds[0]))
        return [
            f"{name} stays {value}, as chosen for the first {learner.budget:,} steps. Set it to choose another."
            for name, value in settings.items()
            if fresh.get(name) != value
        ]

    def _check_metrics(self) -> None:
        """Refuse names that are no metrics, and a run that would log nothing."""
        wanted = self.request.metrics or []
        scorers = [self.jobs[entry.key].scorer for entry in self.entries]
        known = dict.fromkeys(
            [*TAGS, *(tag for scorer in scorers for tag in (*scorer.tags, *scorer.own_tags))]
        )
        if unknown := [tag for tag in wanted if tag not in known]:
            raise ValueError(f"there is no metric {unknown[0]!r}: the metrics are {', '.join(known)}")
        for entry, scorer in zip(self.entries, scorers, strict=True):
            if scorer.absent:
                entry.notes.append(f"{', '.join(scorer.absent)} does not apply to {entry.agent} on this env.")
        for tag in wanted:
            if tag in NEED_TRUTH and all(tag in scorer.absent and scorer.why_no_truth for scorer in scorers):
                raise ModelError(f"{tag} needs the true model, but {scorers[0].why_no_truth}")
            if tag in CERTIFICATES and all(scorer.why_no_certificate for scorer in scorers):
                raise ValueError(f"{tag} cannot be logged: {scorers[0].why_no_certificate}")
        if wanted and all(scorer.absent == wanted for scorer in scorers):
            raise ValueError(f"there would be nothing to log: {self.entries[0].notes[-1]}")


def _settings_of(agent: BaseAgent) -> dict[str, Any]:
    """All the settings that an agent learns with, as JSON."""
    settings = agent.settings | {"gamma": agent.gamma}
    return {name: identity.describe(value) for name, value in settings.items() if name != "seed"}


def _split(seeds: Sequence[int], job: Job, workers: float) -> Iterator[list[int]]:
    """Groups of nearly equal size. A seed that cannot be resumed is alone, so that a kill loses no other."""
    largest = (
        min(max(CACHED_ENTRIES // job.size, SMALLEST_COMPILED_GROUP), LARGEST_GROUP)
        if job.compiled
        else USUAL_GROUP
    )
    largest = min(largest, max(GROUP_ENTRIES // job.size, 1)) if job.resumable else 1
    least = math.ceil(workers if job.compiled else 4 * workers)
    count = min(max(math.ceil(len(seeds) / largest), least), len(seeds))
    ends = [i * len(seeds) // count for i in range(count)]
    for first, last in itertools.pairwise([*ends, len(seeds)]):
        yield list(seeds[first:last])
