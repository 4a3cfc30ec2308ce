"""`tg.run`: agents on problems, over seeds and a grid of settings."""

import contextlib
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tabgym.bounds.ranges import checked_delta
from tabgym.envs.simulator import SimulatorError
from tabgym.runs.execution import arguments, scheduling
from tabgym.runs.execution.entries import labels_of
from tabgym.runs.execution.folder import Folder
from tabgym.runs.execution.plan import Plan, Request
from tabgym.runs.execution.recipes import save_recipe
from tabgym.runs.execution.seed_group import SeedGroup
from tabgym.runs.execution.warm_up import warming_up
from tabgym.runs.loading import Agents, Part, assemble
from tabgym.runs.recording import Recorder
from tabgym.runs.result import Result
from tabgym.runs.scoring.metrics import Score
from tabgym.support import checks
from tabgym.support.files import PathLike
from tabgym.support.progress import progress


def run(
    agent: Any,
    env: Any,
    steps: int | None = None,
    seeds: int | Iterable[int] = 1,
    *,
    episodes: int | None = None,
    phases: int | None = None,
    params: Mapping[str, Any] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    metrics: Sequence[str] | None = None,
    points: int | Sequence[int] = 50,
    delta: float = 0.05,
    logdir: PathLike | None = None,
    executor: Any = None,
    access: str | None = None,
    score: Score | None = None,
    name: str | None = None,
    log_seeds: bool = False,
    max_agent_bytes: int = 2**30,
    progress_bar: bool | None = None,
) -> Result:
    """Train agents on problems, for each seed and each point of a grid, and measure them as they learn.

    Seed k is the agent `agent(env, seed=k, **params)`, on its own copy of the env.

    Args:
        agent: A class, a pair (class, its own settings), or a list of those or a dict of them by name.
        env: An env, a function that makes one, a Gymnasium id or a model; a list of those or a dict of them by
            name; or a suite: "textbook", "exploration" or "gymnasium".
        steps: The transitions per seed. The default is a million, unless `episodes` or `phases` is given.
        seeds: A count, for the seeds 0, 1, ..., or a list.
        episodes: The episodes per seed, in place of `steps`. The column "step" then counts episodes.
        phases: The phases per seed, in place of `steps`. The column "step" then counts phases.
        params: Settings, for every agent that has them.
        grid: A list of values for each setting to sweep, for every agent that has it.
        metrics: The tags to compute. The default is all that apply.
        points: The number of evenly spaced checkpoints, or a list of their steps.
        delta: The chance that a bound may fail at any point of a seed's run.
        logdir: The run folder, for results, agents and TensorBoard logs. A later call computes only what is
            missing there.
        executor: A `concurrent.futures` executor or a Dask `Client`. The default is all local cores. Results do not
            depend on it.
        access: "generative", "episodic" or "no-reset", for an id or a model. The default is episodic, or the mode
            that the agent needs.
        score: A function of the agent that returns further metrics by tag.
        name: The run's name. The default is the agent's.
        log_seeds: Whether TensorBoard gets a run for each seed, beside that of their mean.
        max_agent_bytes: The disk space for the folder's trained agents. Past it, an agent is recomputed from its
            seed when it is needed.
        progress_bar: Whether to show one. The default is to show it in a terminal or a notebook.

    Returns:
        The curves. With several agents or problems, they have the columns "agent" and "problem".

    Example:
        >>> result = tg.run(tg.agents.QLearning, "FrozenLake-v1", steps=10_000, seeds=2, points=5)
        >>> result.curves["step"].tolist()[:5]
        [2000, 4000, 6000, 8000, 10000]
    """
    agents = arguments.named_agents(agent, name)
    problems = arguments.named_problems(env, access)
    unit, last = arguments.length(steps, episodes, phases)
    request = Request(
        unit=unit,
        checkpoints=arguments.checkpoints(last, points),
        points=None if isinstance(points, Iterable) else int(points),
        seeds=arguments.seed_list(seeds),
        metrics=None if metrics is None else [metrics] if isinstance(metrics, str) else list(metrics),
        delta=checked_delta(delta),
        score=score,
        study=arguments.is_collection(agent) or arguments.is_collection(env),
    )
    executor = scheduling.as_executor(executor)
    max_agent_bytes = checks.integer("max_agent_bytes", max_agent_bytes)
    folder = None if logdir is None else Folder.peek(logdir)
    with warming_up():
        plan = Plan(agents, problems, params or {}, arguments.grid_lists(grid or {}), request, folder)
    name = name or (next(iter(agents)) if len(agents) == 1 else "Study")
    with folder.writing() if folder else contextlib.nullcontext():
        recorder = Recorder(plan, name, log_seeds, max_agent_bytes)
        if folder is not None:
            folder.register(name, unit, plan.entries)
            for key, job in plan.jobs.items():
                save_recipe(folder, key, job.learner)
        _complete(plan, recorder, executor, name, progress_bar)
    result = _result(plan, recorder, name)
    if len(result.diverged):
        count = f"{len(result.diverged)} of {len(result.cells)} runs diverged"
        warnings.warn(f"{count}; see result.diverged. {result.diverged['reason'].iloc[0]}", stacklevel=2)
    return result


def _complete(plan: Plan, recorder: Recorder, executor: Any, name: str, progress_bar: bool | None) -> None:
    """Compute the missing cells."""
    groups = plan.groups(recorder.cells, scheduling.count_workers(executor))
    with progress(name, sum(len(group.seeds) for group in groups), progress_bar) as report:

        def receive(group: SeedGroup) -> None:
            recorder.receive(group)
            report(recorder.seeds_done)

        try:
            scheduling.run_groups(plan.jobs, groups, executor, receive, keep_agents=plan.folder is not None)
        except (KeyboardInterrupt, SimulatorError):
            recorder.store_unfinished()
            recorder.refresh_boards()
            raise
    recorder.refresh_boards()


def _result(plan: Plan, recorder: Recorder, name: str) -> Result:
    parts = [
        Part(
            entry,
            labels,
            {seed: recorder.cells[entry.key][seed].at(entry.checkpoints) for seed in plan.request.seeds},
        )
        for entry, labels in zip(plan.entries, labels_of(plan.entries), strict=True)
    ]
    learners = {key: job.learner for key, job in plan.jobs.items()}
    return assemble(name, plan.request.unit, parts, Agents(parts, plan.folder, learners, recorder.kept))
