"""`tabgym train`."""

from __future__ import annotations

import ast
import contextlib
import difflib
import hashlib
import importlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from tabgym.agents.catalogue import AGENTS
from tabgym.cli.board import print_board_command
from tabgym.cli.reports import print_table, samples_per_second
from tabgym.cli.sources import (
    GAMMA_HELP,
    SOURCE_HELP,
    START_HELP,
    import_from_current_folder,
    is_random,
    load_model,
    parse_value,
)

DEEP_AGENTS = ("dqn", "ppo", "a2c")
SCHEDULES = ("Decay", "LinearDecay", "ExponentialDecay")
SHORTEST_EPISODE_LIMIT = 1000
SHOWN = (
    *("error/max", "error/gain", "error/span", "bound/certificate", "bound/a_priori"),
    *("policy/loss", "policy/loss_share", "bound/policy_loss", "coverage/unvisited"),
    *("regret/realised", "episode/return", "diverged"),
)
MOST_ROWS = 12
"""A study with more configurations is printed as one row per agent."""
AGENTS_HELP = (
    "An agent (see `tabgym list`), or dqn, ppo or a2c. Several are joined by commas, and an agent's own settings "
    "follow a colon: q-learning,sarsa:alpha=0.1,epsilon=0.2. Your own class Mine in ./paper.py is paper.Mine."
)


def train(
    agents: Annotated[str, typer.Argument(help=AGENTS_HELP)],
    sources: Annotated[
        list[str],
        typer.Argument(help=f"{SOURCE_HELP} Or several, or a suite: textbook, exploration or gymnasium."),
    ],
    gamma: Annotated[float | None, typer.Option(help=GAMMA_HELP)] = None,
    start: Annotated[str | None, typer.Option(help=START_HELP)] = None,
    access: Annotated[
        str | None,
        typer.Option(help="generative, episodic or no-reset. The default is what the agent needs."),
    ] = None,
    steps: Annotated[
        float | None, typer.Option(help="Transitions per seed. The default is a million.")
    ] = None,
    episodes: Annotated[float | None, typer.Option(help="Episodes per seed, in place of --steps.")] = None,
    phases: Annotated[float | None, typer.Option(help="Phases per seed, in place of --steps.")] = None,
    seeds: Annotated[int, typer.Option(help="How many seeds.")] = 1,
    family: Annotated[
        int | None,
        typer.Option(min=1, max=10**4, help="Draw this many of each random problem, such as garnet."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="K=V",
            help="A setting, for every agent that has it, such as 'epsilon=LinearDecay(1,0.1,5000)'. May repeat.",
        ),
    ] = None,
    grid: Annotated[
        list[str] | None, typer.Option(metavar="K=A,B", help="Values of a setting to sweep. May repeat.")
    ] = None,
    metric: Annotated[list[str] | None, typer.Option(help="Compute only this metric. May repeat.")] = None,
    points: Annotated[int, typer.Option(help="How many checkpoints.")] = 50,
    delta: Annotated[float, typer.Option(help="The chance that a bound may fail.")] = 0.05,
    time_limit: Annotated[
        int | None, typer.Option(min=1, help="Steps per episode. The default is the source's own.")
    ] = None,
    horizon: Annotated[
        int | None,
        typer.Option(min=1, help="Learn the problem of this many steps, with the time in the state."),
    ] = None,
    logdir: Annotated[
        Path | None,
        typer.Option(help="The run folder. The default is a folder of runs/ named after the run."),
    ] = None,
    log_seeds: Annotated[
        bool, typer.Option("--log-seeds", help="Add a TensorBoard run for each seed.")
    ] = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster (extra `dask`).")
    ] = None,
) -> None:
    """Train agents on problems, and log their true error.

    The run folder grows: the same command finishes what is missing, and one with more seeds, steps or grid values
    computes only what is new.
    """
    import tabgym as tg
    from tabgym.runs.execution.arguments import named_agents
    from tabgym.runs.scoring.problem import Problem

    params = {key: _parse_setting(text) for key, text in _pairs("--set", settings).items()}
    values = {key: _parse_list(text) for key, text in _pairs("--grid", grid).items()}
    chosen = _parse_agents(agents)
    agent_gamma = params.get("gamma", values.get("gamma", [None])[0])
    if agent_gamma is not None and gamma is not None:
        raise ValueError("gamma is given twice: drop --gamma")
    named = _expand(sources, family)
    problems, notes, models = {}, [], []
    for name, source in named.items():
        model, limit, own_notes = _load(
            source, gamma if agent_gamma is None else agent_gamma, start, time_limit
        )
        if horizon is not None:
            if not isinstance(model, tg.MDP):
                raise ValueError(
                    f"--horizon needs an MDP, and {name} is not one: --time-limit cuts its episodes"
                )
            model, limit = model.with_horizon(horizon), time_limit
            own_notes = [note for note in own_notes if "--time-limit" not in note]
        if gamma is not None and isinstance(model, str):
            params["gamma"] = gamma
        models.append(model)
        problems[name] = Problem(model, access, limit, name)
        if len(named) > 1:  # of many problems, tell only what was not their own choice
            own_notes = [f"{name}: {note}" for note in own_notes if not re.search(r"^start:|'s own", note)]
        notes += own_notes
    contestants = named_agents([(agent, _with_optimal_policy(own, models)) for agent, own in chosen], None)
    if time_limit is not None and all(
        (access or item.agent.access) == "no-reset" for item in contestants.values()
    ):
        raise ValueError("--time-limit cuts episodes, and there are none without resets")
    for note in notes:
        typer.echo(note, err=True)
    if logdir is None:
        # An agent that plans for its budget would keep the plan of the first run, so each length has its folder.
        plans = any(
            item.agent.plan_budget is not tg.agents.BaseAgent.plan_budget for item in contestants.values()
        )
        unit = episodes is None, phases is None, steps if plans else None
        logdir = _default_folder(
            agents, sources, gamma, start, access, params, metric, delta, time_limit, horizon, unit
        )
    study = len(contestants) > 1 or len(problems) > 1
    with _executor(scheduler) as executor:
        result = tg.run(
            contestants if study else next(iter(contestants.values())),
            problems if study else next(iter(problems.values())),
            steps,  # type: ignore[arg-type]
            seeds,
            episodes=episodes,  # type: ignore[arg-type]
            phases=phases,  # type: ignore[arg-type]
            params=_with_optimal_policy(params, models),
            grid=values,
            metrics=metric or None,
            points=points,
            delta=delta,
            logdir=logdir,
            executor=executor,
            log_seeds=log_seeds,
        )
    print_result(result)
    print_board_command(logdir)


def print_result(result: Any) -> None:
    """The main metrics at the last step as means over seeds or, for a large study, each agent's score."""
    from tabgym.runs.display.names import agent_title
    from tabgym.runs.display.text_table import number_text

    seeds = result.curves["seed"].nunique()
    mean = f", the mean of {seeds} seeds" if seeds > 1 else ""
    final = result.final
    if len(final) > MOST_ROWS and "problem" in final and "policy/loss" in final:
        print(
            f"After {result.curves['step'].max():,} {result.unit}, where the uniform policy scores 0 and the best 1:"
        )
        print(result.summary().to_string(float_format=number_text))
    else:
        tags = [tag for tag in result.metrics if tag in SHOWN]
        if len(tags) < 2 or result.settings.get("metrics"):
            tags = result.metrics
        rows = []
        speeds = map(samples_per_second, result.cells_by_configuration())
        for i, ((point, _), speed) in enumerate(zip(result.configurations(), speeds, strict=True)):
            where = f" on {point['problem']}" if "problem" in point else ""
            rows.append([agent_title(point, result.name) + where, *final.loc[i, tags], speed])
        print(f"After {result.curves['step'].max():,} {result.unit}{mean}:")
        print_table(["", *tags, "samples/s"], rows)
    for line in result.remarks():
        print(line)


def _parse_agents(text: str) -> list[tuple[Any, dict[str, Any]]]:
    """Agents between commas. An item such as `alpha=0.1` is one more setting of the agent before it."""
    items: list[list[str]] = []
    for item in _split_at_commas(text):
        if items and re.match(r"\s*[\w-]+\s*=", item):
            items[-1].append(item)
        else:
            items.append(item.split(":", 1))
    return [
        (_agent_named(name.strip()), {key: _parse_setting(value) for key, value in _pairs(name, own).items()})
        for name, *own in items
    ]


def _expand(sources: list[str], family: int | None) -> dict[str, str]:
    """The sources by name, with each suite and family written out."""
    from tabgym.runs.suites import SUITES

    if family is not None and not any(map(is_random, sources)):
        raise ValueError("--family needs a random problem whose seed is not set, such as garnet")
    named: dict[str, str] = {}
    for source in sources:
        if source in SUITES and not Path(source).exists():
            named |= SUITES[source]
        elif family is None or not is_random(source):
            named[source] = source
        else:
            named |= {
                f"{source} {seed}": f"{source}{',' if '=' in source else ':'}seed={seed}"
                for seed in range(family)
            }
    return named


def _agent_named(name: str) -> Any:
    import tabgym as tg

    if "." in name:
        return _own_agent(name)
    plain = re.sub(r"[-_]", "", name.lower())
    if plain in DEEP_AGENTS:
        return getattr(tg.runs, plain.upper())
    for known, (class_name, _) in AGENTS.items():
        if plain == known.replace("-", ""):
            return getattr(tg.agents, class_name)
    close = difflib.get_close_matches(name, [*AGENTS, *DEEP_AGENTS], 1)
    hint = (
        f"did you mean {close[0]}?"
        if close
        else "`tabgym list` shows the agents, and your own is MODULE.CLASS"
    )
    raise ValueError(f"there is no agent {name!r}: {hint}")


def _own_agent(name: str) -> Any:
    """The class that MODULE.CLASS names. The module may be a script in the current folder."""
    module_name, _, class_name = name.rpartition(".")
    if class_name == "py" or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError(
            f"cannot read the agent {name!r}: the class Mine in ./paper.py is written paper.Mine"
        )
    import_from_current_folder()
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as cause:
        raise ValueError(f"cannot import the agent {name!r}: {cause}") from None
    if not hasattr(module, class_name):
        raise ValueError(f"there is no class {class_name} in {module.__file__}")
    return getattr(module, class_name)


def _load(
    source: str, gamma: float | None, start: str | None, time_limit: int | None
) -> tuple[Any, Any, list[str]]:
    """The source's model, or a Gymnasium id that has none; the time limit; and notes on what was assumed."""
    from tabgym.errors import ModelError

    try:
        model, own_limit, notes = load_model(source, gamma, start)
    except ModelError:
        if start is None and re.search(r"-v\d+$", source):
            return source, time_limit, [] if gamma is not None else ["gamma = 0.99; --gamma sets another"]
        raise
    if time_limit is None and own_limit is None and hasattr(model, "n_states"):
        # Without a limit, one state that cannot be left would hold the agent for the rest of the run.
        own_limit = max(SHORTEST_EPISODE_LIMIT, 2 * model.n_states)
        notes.append(f"episodes are cut at {own_limit:,} steps; --time-limit sets another")
    return model, time_limit or own_limit, notes


def _pairs(option: str, items: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items or ():
        key, equals, text = item.partition("=")
        key = key.strip().replace("-", "_")
        if not (key and equals and text.strip()):
            raise ValueError(f"{option} takes NAME=VALUE, not {item!r}")
        if key in pairs:
            raise ValueError(f"{option} gives {key} twice")
        pairs[key] = text
    return pairs


def _parse_list(text: str) -> list[Any]:
    return [_parse_setting(item) for item in _split_at_commas(text)]


def _parse_setting(text: str) -> Any:
    """What `parse_value` reads, or a schedule as it is written in Python, with literals for its arguments."""
    import tabgym as tg

    name = text.strip().partition("(")[0]
    if name not in SCHEDULES:
        return parse_value(text)
    schedule = getattr(tg.agents, name)
    with contextlib.suppress(SyntaxError, TypeError, ValueError):
        call = ast.parse(text.strip(), mode="eval").body
        if isinstance(call, ast.Call):
            keywords = {str(item.arg): _argument(item.value) for item in call.keywords}
            return schedule(*map(_argument, call.args), **keywords)
    raise ValueError(f"cannot read {text!r}: write {name}({', '.join(schedule._fields)}) with values")


def _argument(node: ast.expr) -> Any:
    """A bare word is text, since a shell removes quotes."""
    return node.id if isinstance(node, ast.Name) else ast.literal_eval(node)


def _with_optimal_policy(settings: dict[str, Any], models: list[Any]) -> dict[str, Any]:
    """The settings, with the exact solution's actions in place of policy=optimal."""
    import tabgym as tg

    if settings.get("policy") != "optimal":
        return settings
    if len(models) != 1 or not isinstance(models[0], tg.MDP):
        raise ValueError("policy=optimal needs a single problem, whose model is known")
    return settings | {"policy": tg.planners.solve(models[0]).policy.tolist()}


def _split_at_commas(text: str) -> list[str]:
    """A comma inside brackets belongs to its value."""
    return re.split(r",(?![^\[(]*[\])])", text)


def _default_folder(agents: str, sources: list[str], *choices: Any) -> Path:
    """A command that differs only in its length, seeds or grid gives the same folder, and so adds to it."""
    stem = re.sub(r"[^\w.-]", "_", f"{agents.split(':')[0]}-{Path(sources[0].split(':')[0]).name}")[:60]
    return Path("runs", f"{stem}-{hashlib.sha256(repr((agents, sources, choices)).encode()).hexdigest()[:6]}")


@contextlib.contextmanager
def _executor(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: install tabgym with its `dask` extra") from None
    with Client(address) as client:
        yield client
