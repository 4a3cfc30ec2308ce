"""`tabgym demo`."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from tabgym.cli.board import print_board_command
from tabgym.cli.reports import print_table, samples_per_second

LAKE, SMALL_LAKE, RIVER = "FrozenLake8x8-v1", "FrozenLake-v1", "tabgym/RiverSwim-v0"
SEEDS, DOUBLINGS = 4, 8
METRICS = ["error/max", "bound/certificate", "bound/a_priori"]


class DemoRun(NamedTuple):
    """One run of the demo."""

    folder: str
    name: str
    agent: str
    env: str
    access: str
    steps: int


DEMO_RUNS = (
    DemoRun("generative-8x8", "phased TD, 8x8 lake", "PhasedTD", LAKE, "generative", 4_000_000),
    DemoRun("episodic-8x8", "Q-learning, 8x8 lake", "QLearning", LAKE, "episodic", 8_000_000),
    DemoRun("episodic-4x4", "Q-learning, 4x4 lake", "QLearning", SMALL_LAKE, "episodic", 4_000_000),
    DemoRun("no-reset-river", "Q-learning, RiverSwim", "QLearning", RIVER, "no-reset", 4_000_000),
)


def demo(
    logdir: Annotated[Path, typer.Option(help="Where the logs and the figure go.")] = Path("runs/demo"),
) -> None:
    """Learn in all three access modes, and see the true error beside its bounds."""
    import tabgym as tg
    from tabgym.runs.execution.warm_up import BOUNDS, warming_up
    from tabgym.runs.execution.warm_up import METRICS as SCORES

    with warming_up([BOUNDS, "QLearning:2", SCORES]):
        results = _learn(logdir)
    print(f"\nThe mean of {SEEDS} seeds. Phased TD(k) evaluates the optimal policy.")
    _print_errors(results)
    print("Each bound holds for a whole run with probability 0.95.")
    print("The certificate needs no transition probabilities: only the samples, and the range of returns.")
    generative, large, small, river = results
    panels = {
        "Generative: phased TD(k)\non FrozenLake 8x8": generative,
        "Episodic: Q-learning\non FrozenLake": tg.runs.compare({"8x8": large, "4x4": small}),
        "No resets: Q-learning\non RiverSwim": river,
    }
    tg.runs.side_by_side(panels, METRICS, logdir / "demo.png", size=(7.5, 2.9))
    print(f"\nSaved {logdir / 'demo.png'}")
    print_board_command(logdir)


def _learn(logdir: Path) -> list[Any]:
    import tabgym as tg

    print(f"Solving {LAKE} exactly.", flush=True)
    best = tg.planners.solve(tg.MDP.from_gym(LAKE, gamma=0.99), tol=1e-9)
    print(
        f"At gamma 0.99 the optimal start value is {best.start_value:.9f}, within {best.error_bound:.0e}.\n"
    )
    results = []
    for number, demo_run in enumerate(DEMO_RUNS, 1):
        folder = logdir / demo_run.folder
        stored = " (keeping the results stored there)" if folder.exists() else ""
        print(f"[{number}/{len(DEMO_RUNS)}] {demo_run.name}: {folder}{stored}", flush=True)
        results.append(_run(demo_run, best.policy, folder))
    return results


def _run(demo_run: DemoRun, policy: Any, folder: Path) -> Any:
    import tabgym as tg

    phased = demo_run.agent == "PhasedTD"
    return tg.run(
        getattr(tg.agents, demo_run.agent),
        demo_run.env,
        demo_run.steps,
        SEEDS,
        params={"policy": policy} if phased else None,
        grid={"k": [1, 16]} if phased else None,
        access=demo_run.access,
        points=[demo_run.steps >> halvings for halvings in range(DOUBLINGS + 1)],
        logdir=folder,
    )


def _print_errors(results: list[Any]) -> None:
    rows = []
    for demo_run, result in zip(DEMO_RUNS, results, strict=True):
        for final, cells in zip(
            result.final.to_dict("records"), result.cells_by_configuration(), strict=True
        ):
            name = f"{demo_run.name}, k={final['k']}" if "k" in final else demo_run.name
            errors = [final.get(tag) for tag in METRICS]
            rows.append(
                [name, demo_run.access, f"{demo_run.steps / 1e6:g}M", *errors, samples_per_second(cells)]
            )
    print_table(["", "access", "samples", "true error", "certificate", "a-priori", "samples/s"], rows)
