"""Figures of a result's curves: which curves go into which panel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tabgym.runs.display.charts import SECONDARY, charts
from tabgym.runs.display.figure_files import save_figure
from tabgym.runs.display.names import agent_title
from tabgym.runs.display.panels import Curve, Panel, Style, draw_panels
from tabgym.support.files import PathLike

if TYPE_CHECKING:
    from tabgym.runs.result import Result

STUDY_METRICS = ("policy/loss", "error/max", "regret/pseudo")
"""A figure of several problems shows the first of these that the result has."""


def plot(result: Result, metrics: Sequence[str] | None, title: str | None, style: Style) -> Figure:
    """One panel per problem and chart. `Result.plot` describes the arguments."""
    by_problem = _curves(result, style)
    by_chart = charts(_chosen(result, metrics, len(by_problem) > 1))
    if metrics is None and isinstance(style.ax, Axes):
        by_chart = dict(list(by_chart.items())[:1])
    if len(by_problem) == 1:  # its name titles the figure, rather than each panel
        ((problem, curves),) = by_problem.items()
        by_problem = {"": curves}
        if title is None:
            title = style.labels.get(problem, problem) or ("" if result.name == "run" else result.name)
    panels = [
        Panel(problem, tags, curves) for problem, curves in by_problem.items() for tags in by_chart.values()
    ]
    n_columns = len(by_chart) if len(by_problem) > 1 and len(by_chart) > 1 else None
    return draw_panels(panels, style, title, n_columns)


def side_by_side(
    results: Mapping[str, Result],
    metrics: Sequence[str],
    path: PathLike | None = None,
    *,
    share_y: bool = False,
    log_x: bool | None = None,
    log_y: bool | None = None,
    x_label: str | None = None,
    y_label: str | None = None,
    labels: Mapping[str, str] | None = None,
    size: tuple[float, float] | None = None,
    ax: Any = None,
) -> Figure:
    """Draw one panel per result, each with its own legend.

    Args:
        results: The results, by the title of their panel.
        metrics: The tags to draw. A panel shows those that its result has.
        path: A `.png`, `.svg` or `.pdf` file to save the figure in.
        share_y: Whether the panels have the same vertical range.
        log_x: Whether the steps are on a log scale. By default they are if a metric is.
        log_y: Whether the metrics are on a log scale. By default errors and bounds are.
        x_label: The label of the steps. By default it is the results' unit.
        y_label: The label of the metrics. By default it names them in words.
        labels: The text to show for any agent or metric, by its name or tag.
        size: The width and height in inches. The default fits a page.
        ax: One matplotlib Axes per result, to draw on in place of a new figure.

    Returns:
        The matplotlib figure.
    """
    if not results:
        raise ValueError("there are no results to draw")
    metrics = [metrics] if isinstance(metrics, str) else metrics
    unit = " or ".join(dict.fromkeys(result.unit for result in results.values()))
    style = Style(log_x, log_y, unit if x_label is None else x_label, y_label, labels or {}, size, ax)
    panels = []
    for heading, result in results.items():
        tags = _chosen(result, [tag for tag in metrics if tag in result.metrics] or metrics)
        curves = [
            curve._replace(name=f"{problem} {curve.name}".strip())
            for problem, own in _curves(result, style).items()
            for curve in own
        ]
        panels.append(Panel(str(heading), tags, curves))
    figure = draw_panels(panels, style, separate=True, share_y=share_y)
    if path is not None:
        save_figure(figure, path)
    return figure


def _chosen(result: Result, metrics: Sequence[str] | None, several_problems: bool = False) -> list[str]:
    if metrics is not None:
        chosen = [metrics] if isinstance(metrics, str) else list(metrics)
    else:
        chosen = [tag for tag in result.metrics if tag not in SECONDARY] or result.metrics
        if "episode/return" in chosen:  # the running mean would show the same again
            chosen = [tag for tag in chosen if tag != "rollout/ep_rew_mean"]
        if several_problems:
            chosen = [*(tag for tag in STUDY_METRICS if tag in chosen), *chosen][:1]
    if not chosen or set(chosen) - set(result.metrics):
        raise ValueError(f"cannot plot {chosen}: this result has {result.metrics or 'no metrics'}")
    return chosen


def _curves(result: Result, style: Style) -> dict[str, list[Curve]]:
    """The curves of each problem."""
    by_problem: dict[str, list[Curve]] = {}
    for point, rows in result.configurations():
        renamed = {key: style.labels.get(point[key], point[key]) for key in ("agent", "run") if key in point}
        name = style.labels.get(agent_title(point), agent_title(point | renamed))
        by_problem.setdefault(str(point.get("problem", "")), []).append(Curve(name, *result.band(rows)))
    return by_problem
