"""`tabgym solve`."""

from __future__ import annotations

import csv
import json
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tabgym.cli.sources import GAMMA_HELP, SOURCE_HELP, START_HELP, load_model

if TYPE_CHECKING:
    from tabgym.mdp.model import MDP
    from tabgym.planners.core.solution import Solution
    from tabgym.support.arrays import Floats, Ints

JSON_HELP = (
    "Print one JSON object, in which state i is worth v[i] and takes actions[policy[i]]. -inf is null."
)
IN_SAMPLE_HELP = "For a model fitted to a log: solve it as if it were exact. Its optimum is too good."
IN_SAMPLE_NOTE = (
    "This is the in-sample optimum of a model fitted to a log. It is biased by luck, and is not the real problem's "
    "value: leave out --in-sample for that."
)


def solve(
    source: Annotated[str, typer.Argument(help=SOURCE_HELP)],
    gamma: Annotated[float | None, typer.Option(help=GAMMA_HELP)] = None,
    start: Annotated[str | None, typer.Option(help=START_HELP)] = None,
    tol: Annotated[
        float | None, typer.Option(help="The largest error allowed: about 1e-6 for an MDP.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help=JSON_HELP)] = False,
    every_state: Annotated[bool, typer.Option("--all", help="List every state in a table.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Also draw the answer to a .png, .svg or .pdf.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="Also write each state's value and action to a .csv.")
    ] = None,
    effort: Annotated[float, typer.Option(help="POMDPs: how long to work, in units of a few seconds.")] = 1.0,
    in_sample: Annotated[bool, typer.Option("--in-sample", help=IN_SAMPLE_HELP)] = False,
) -> None:
    """Find the optimal values and policy, with a bound on their error."""
    from tabgym import planners
    from tabgym.cli.solution_text import describe
    from tabgym.mdp.model import MDP
    from tabgym.planners.core.frames import value_word

    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"cannot draw to {plot}: the name must end in .png, .svg or .pdf")
    if out and out.suffix.lower() != ".csv":
        raise ValueError(f"cannot write to {out}: the name must end in .csv")
    if out and out.exists() and Path(source).exists() and out.samefile(source):
        raise ValueError(f"--out would overwrite the model in {source}: choose another name")
    model, _, notes = load_model(source, gamma, start)
    if not isinstance(model, MDP):
        from tabgym.cli.solve_pomdp import solve_pomdp

        if plot or out:
            option = "--plot" if plot else "--out"
            raise ValueError(
                f"{option} needs one value per state, and {source} is partially observed: use --json"
            )
        solve_pomdp(model, tol, as_json, every_state, effort)
        _print_notes(notes, as_json)
        return
    if model.log is not None and not in_sample:
        _recommend(model, source, as_json, every_state, plot, out)
        _print_notes(notes, as_json)
        return
    if model.log is not None:
        notes.append(IN_SAMPLE_NOTE)
    try:
        solution = planners.solve(model, tol)
    except KeyboardInterrupt:
        os._exit(130)  # an orderly exit would wait for a factorisation that is under way
    typer.echo(_as_json(model, solution) if as_json else describe(model, solution, every_state))
    _print_notes(notes, as_json)
    if out:
        _write(solution, out)
    if plot:
        _draw(model, solution.v, solution.policy, f"{source}: optimal {value_word(model)}s and policy", plot)


def _recommend(
    mdp: MDP, source: str, as_json: bool, every_state: bool, plot: Path | None, out: Path | None
) -> None:
    """A fitted model's optimum flatters itself, so report a supported policy and its held-out value."""
    from tabgym.cli import fit_report
    from tabgym.planners.core.frames import value_word
    from tabgym.planners.offline.improvement import improve_policy

    try:
        better = improve_policy(mdp)
    except ValueError as cause:
        raise ValueError(f"{cause}. --in-sample solves the fitted model as it is") from None
    heading = f"{source} was fitted to a log, so its values are estimates; gamma = {mdp.gamma:g}\n\n"
    typer.echo(
        fit_report.as_json(mdp, better)
        if as_json
        else heading + fit_report.describe(mdp, better, every_state)
    )
    if out:
        fit_report.write_policy(mdp, better, out)
    if plot:
        _draw(
            mdp,
            better.v,
            better.policy,
            f"{source}: recommended policy and its estimated {value_word(mdp)}s",
            plot,
        )


def _print_notes(notes: list[str], as_json: bool) -> None:
    """After the answer, so that they stay in view and an error is the only line printed."""
    for note in notes:
        typer.echo(note, err=as_json)


def _as_json(mdp: MDP, solution: Solution) -> str:
    def number(value: float) -> float | None:
        return value if math.isfinite(value) else None

    answer = {
        "states": mdp.state_names,
        "actions": mdp.action_names,
        "v": [number(value) for value in solution.v.tolist()],
        "policy": solution.policy.tolist(),
        "start_value": number(solution.start_value),
        "error_bound": solution.error_bound,
        "gamma": mdp.gamma,
    }
    if mdp.costs:
        answer["cost"] = [number(0.0 - value) for value in solution.v.tolist()]
        answer["start_cost"] = number(0.0 - solution.start_value)
    return json.dumps(answer, allow_nan=False, default=str)


def _write(solution: Solution, path: Path) -> None:
    """The solution's table, in which no name can run as a spreadsheet's formula."""
    from tabgym.mdp.labels import printable
    from tabgym.mdp.tables.cells import escaped, is_number
    from tabgym.support.files import atomic_write

    def cell(name: object) -> object:
        return name if is_number(name) else escaped(printable(name))

    frame = solution.to_frame().reset_index()
    frame["state"] = frame["state"].map(cell)
    frame["action"] = frame["action"].mask(solution.mdp.terminal, "").map(cell)
    with atomic_write(path) as file:
        frame.to_csv(file, index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)


def _draw(mdp: MDP, v: Floats, policy: Ints | Floats, title: str, path: Path) -> None:
    from tabgym.planners.core.frames import as_reported
    from tabgym.runs.pictures import state_picture
    from tabgym.support.files import atomic_write

    figure = state_picture(mdp, as_reported(mdp, v), title, policy)
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=150, bbox_inches="tight")
