"""Drawing panels of curves with Matplotlib, sized for a paper."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter
from matplotlib.transforms import offset_copy

from tabgym.runs.display.charts import SHARED, charts, converges
from tabgym.runs.display.figure_files import NotebookFigure, figure_of, given_axes
from tabgym.runs.display.names import metric_label
from tabgym.support import checks

COLUMN_WIDTH, PAGE_WIDTH = 3.3, 6.75
"""In inches: one column of a two-column paper, and both."""
FONT_SIZE, SMALL_FONT_SIZE, CHARACTERS_PER_INCH = 8, 7, 16
LINE_STYLES = ("-", "--", ":", "-.")
ABOVE_PANEL = {
    "loc": "lower center",
    "bbox_to_anchor": (0.45, 0.97),
    "columnspacing": 0.8,
    "handletextpad": 0.4,
    "labelspacing": 0.2,
}
MOST_IN_LEGEND, MOST_PANELS = 36, 200


class Curve(NamedTuple):
    """A configuration's means over seeds, with the half-widths of their confidence intervals."""

    name: str
    mean: pd.DataFrame
    half: pd.DataFrame


class Panel(NamedTuple):
    """One chart: a colour per curve, and a line style per metric."""

    heading: str
    tags: list[str]
    curves: list[Curve]


class Style(NamedTuple):
    """The arguments of `Result.plot` that say how to draw."""

    log_x: bool | None
    log_y: bool | None
    x_label: str
    y_label: str | None
    labels: Mapping[str, str]
    size: tuple[float, float] | None
    ax: Any

    def text(self, name: str) -> str:
        """What to show for an agent, a problem or a metric."""
        return str(self.labels.get(name, metric_label(name)))


def draw_panels(
    panels: list[Panel],
    style: Style,
    title: str | None = None,
    n_columns: int | None = None,
    separate: bool = False,
    share_y: bool = False,
) -> Figure:
    """Draw the panels. With `separate`, each has its own colours and legend."""
    if len(panels) > MOST_PANELS:
        raise ValueError(
            f"a figure holds {MOST_PANELS} panels, not {len(panels)}: choose some with result.select"
        )
    n_columns = n_columns or _columns(len(panels))
    colours = _colours(panels)
    tags = list(dict.fromkeys(tag for panel in panels for tag in panel.tags))
    one_chart = separate or len(charts(tags)) == 1
    keys = [] if separate else _colour_keys(colours)
    if one_chart and len(tags) > 1:
        keys += _style_keys(tags, panels, style)
    if any(_infinite_steps(panel) for panel in panels):
        keys.append(Line2D([], [], color="0.25", linestyle="", marker="^", markersize=3, label="infinite"))

    if style.ax is None:
        figure, axes_list, legend_columns = _new_figure(len(panels), n_columns, keys, style.size, bool(title))
    else:
        axes_list = given_axes(style.ax, len(panels))
        figure, legend_columns = figure_of(axes_list[0]), 1
    for place, (axes, panel) in enumerate(zip(axes_list, panels, strict=True)):
        own_colours = _colours([panel]) if separate else colours
        _draw_panel(axes, panel, own_colours, tags if one_chart else panel.tags, style.log_y)
        inside = _colour_keys(own_colours) if separate else []
        if not one_chart and len(panel.tags) > 1:
            inside += _style_keys(panel.tags, [panel], style)
        if place == 0 and style.ax is not None:
            inside += keys
        width = axes.get_position().width * figure.get_figwidth() * 1.3
        if one_chart or panel.heading or style.ax is not None:
            _legend(axes, inside)
        else:
            lengths = sorted(len(str(key.get_label())) for key in inside)
            two_fit = sum(lengths[-2:]) <= width * CHARACTERS_PER_INCH - 3
            _legend(axes, inside, ncols=2 if two_fit else 1, **ABOVE_PANEL)
        heading = style.labels.get(panel.heading, panel.heading)
        axes.set_title(_wrapped(heading, width), parse_math=False, fontsize=FONT_SIZE)
        if not one_chart or place % n_columns == 0 or style.ax is not None:
            axes.set_ylabel(_y_label(panel.tags, style), parse_math=False, fontsize=FONT_SIZE)
        if place + n_columns >= len(panels) or style.ax is not None:
            axes.set_xlabel(style.x_label, parse_math=False, fontsize=FONT_SIZE)
    _scale_x(axes_list, panels, style.log_x)
    if share_y:
        limits = np.array([axes.get_ylim() for axes in axes_list])
        for axes in axes_list:
            positive = limits[limits > 0] if axes.get_yscale() == "log" else limits
            axes.set_ylim(positive.min(), positive.max())

    if style.ax is None:
        _legend(figure, keys, loc="outside lower center", ncols=legend_columns)
        if title:
            figure.suptitle(_wrapped(title, figure.get_figwidth()), parse_math=False, fontsize=FONT_SIZE + 1)
    elif title and len(panels) == 1 and not panels[0].heading:
        axes_list[0].set_title(title, parse_math=False, fontsize=FONT_SIZE)
    return figure


def _columns(n_panels: int) -> int:
    return n_panels if n_panels <= 3 else 2 if n_panels == 4 else 3 if n_panels <= 9 else 4


def _new_figure(
    n_panels: int, n_columns: int, keys: list[Line2D], size: Any, titled: bool
) -> tuple[Figure, list[Any], int]:
    """A figure with room for its legend, its panels, and the number of columns in that legend."""
    if size is not None and np.shape(size) != (2,):
        raise ValueError(f"size must be a pair (width, height) in inches, not {size!r}")
    inches = None if size is None else [checks.number("size", side, 0.5, 100) for side in size]
    width = inches[0] if inches else COLUMN_WIDTH if n_panels == 1 else PAGE_WIDTH
    longest = max((len(str(key.get_label())) for key in keys), default=0)
    legend_columns = max(1, min(len(keys), int(width * (CHARACTERS_PER_INCH + 2) / (longest + 7))))
    legend_rows = math.ceil(len(keys) / legend_columns)
    n_rows = math.ceil(n_panels / n_columns)
    panel_height = min(2.3, 0.95 * width / n_columns)
    height = inches[1] if inches else panel_height * n_rows + 0.16 * legend_rows + 0.2 * titled + 0.2
    figure = NotebookFigure((width, height), dpi=200, layout="constrained")
    axes_list = [figure.add_subplot(n_rows, n_columns, place + 1) for place in range(n_panels)]
    return figure, axes_list, math.ceil(len(keys) / max(legend_rows, 1))


def _draw_panel(
    axes: Any, panel: Panel, colours: Mapping[str, Any], styled: list[str], log_y: bool | None
) -> None:
    drawn = []
    for curve in panel.curves:
        for tag in panel.tags:
            mean = curve.mean[tag].dropna()
            y = mean.where(np.isfinite(mean))
            line = {"color": colours[curve.name], "linestyle": _line_style(tag, styled), "linewidth": 1.1}
            alone = y.notna() & y.shift().isna() & y.shift(-1).isna()  # a line would not show these
            marks = {"marker": "o", "markersize": 2.5, "markevery": alone.tolist()} if alone.any() else {}
            axes.plot(y.index, y, **line, **marks)
            drawn.append((y, curve.half[tag].reindex(y.index), colours[curve.name]))
    values = np.concatenate([y.dropna().to_numpy(float) for y, _, _ in drawn])
    scale = _y_scale(values, panel.tags, log_y)
    opacity = min(0.18, 0.5 / len(panel.curves))
    # A wide band reaches below 0, which a log axis cannot show, and which most metrics cannot be.
    lowest = 0 if (values >= 0).all() else -np.inf
    if scale == "log":
        lowest = values[values > 0].min() / 5
    for y, half, colour in drawn:
        axes.fill_between(
            y.index, np.maximum(y - half, lowest), y + half, color=colour, alpha=opacity, linewidth=0
        )
    if scale == "log":
        axes.set_yscale("log", nonpositive="mask")
        if any((y - half < lowest).any() for y, half, _ in drawn):
            # A band that is cut off must run into the axis, and not seem to end.
            axes.autoscale_view()
            axes.set_ylim(bottom=lowest)
        if values.max() > 10 * values[values > 0].min():
            axes.yaxis.set_minor_formatter(NullFormatter())
        elif (limits := axes.get_ylim())[1] < 3 * limits[0]:  # 437 reads better than 4.37 × 10²
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("{x:g}")
    elif scale == "symlog":
        # However large the first losses were, the last one that is not 0 must not look like it.
        last = [end for y, _, _ in drawn for end in y[y > 0].iloc[-1:]]
        least = min([max(values[values > 0].min(), values.max() * 1e-4), *last])
        threshold = 10.0 ** math.floor(math.log10(least))
        decades = math.log10(values.max()) - math.log10(threshold)
        axes.set_autoscaley_on(False)  # its margins would overflow above the largest losses
        axes.set_yscale("symlog", linthresh=threshold, linscale=max(0.7, decades / 8))
        axes.set_ylim(-0.15 * threshold, 2 * values.max())
    else:
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    _mark_infinite(axes, panel, colours)
    if not len(values):
        axes.text(
            0.5, 0.5, "no finite value", ha="center", transform=axes.transAxes, fontsize=SMALL_FONT_SIZE
        )
    axes.grid(alpha=0.25, linewidth=0.5)
    axes.tick_params(which="both", labelsize=SMALL_FONT_SIZE, pad=2)
    axes.yaxis.get_offset_text().set_fontsize(SMALL_FONT_SIZE)
    axes.spines[["top", "right"]].set_visible(False)


def _mark_infinite(axes: Any, panel: Panel, colours: Mapping[str, Any]) -> None:
    """Triangles on the top edge show where the measured quantity is infinite, which a gap alone would hide."""
    for row, (name, steps) in enumerate(_infinite_steps(panel)):
        place = offset_copy(axes.get_xaxis_transform(), axes.figure, y=-2 - 3.5 * (row % 6), units="points")
        axes.scatter(steps, np.ones(len(steps)), 5, color=colours[name], marker="^", transform=place)
        axes.update_datalim(np.c_[steps, steps], updatey=False)


def _infinite_steps(panel: Panel) -> list[tuple[str, Any]]:
    means = [(curve.name, curve.mean[panel.tags[0]]) for curve in panel.curves]
    return [(name, mean.index[mean == np.inf]) for name, mean in means if (mean == np.inf).any()]


def _y_scale(values: Any, tags: list[str], log_y: bool | None) -> str:
    """A log scale where that shows more. A loss that reaches 0 gets one that is linear near 0."""
    positive = values[values > 0]
    if log_y is False or not len(positive):
        return "linear"
    spans_decades = values.min() >= 0 and positive.max() > 30 * positive.min()
    reaches_zero = values.min() == 0 or positive.min() < 1e-9 * positive.max()
    if tags[0].startswith("policy/") and values.min() >= 0 and reaches_zero and (spans_decades or log_y):
        return "symlog"
    return "log" if log_y or converges(tags[0]) or (spans_decades and values.min() > 0) else "linear"


def _scale_x(axes_list: list[Any], panels: list[Panel], log_x: bool | None) -> None:
    """By default the steps are logarithmic if any y is, and they span enough for it."""
    steps = np.concatenate([line.get_xdata() for axes in axes_list for line in axes.lines]).astype(float)
    steps = steps[steps > 0]
    wide = len(steps) > 0 and steps.max() >= 20 * steps.min()
    suits = wide and any(axes.get_yscale() != "linear" for axes in axes_list)
    for axes, panel in zip(axes_list, panels, strict=True):
        # Against logarithmic steps, even sublinear regret would look exponential.
        misleads = panel.tags[0] in SHARED["regret"] and axes.get_yscale() == "linear"
        if len(steps) and (suits and not misleads if log_x is None else log_x):
            axes.set_xscale("log", nonpositive="mask")
            axes.xaxis.set_minor_formatter(NullFormatter())
        else:
            axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], integer=True))
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _y_label(tags: list[str], style: Style) -> str:
    if style.y_label is not None:
        return style.y_label
    headings = list(charts(tags))
    return style.text(tags[0] if len(tags) == 1 else headings[0]) if len(headings) == 1 else ""


def _line_style(tag: str, tags: list[str]) -> Any:
    """Members of a shared chart keep their style in every figure. Other metrics take the styles in turn."""
    order = next((members for members in SHARED.values() if set(tags) <= set(members)), tags)
    return LINE_STYLES[order.index(tag) % len(LINE_STYLES)] if len(tags) > 1 else "-"


def _colours(panels: list[Panel]) -> dict[str, Any]:
    names = list(dict.fromkeys(curve.name for panel in panels for curve in panel.curves))
    palette = mpl.colormaps["tab10"] if len(names) <= 10 else mpl.colormaps["turbo"].resampled(len(names))
    return {name: palette(place) for place, name in enumerate(names)}


def _colour_keys(colours: Mapping[str, Any]) -> list[Line2D]:
    if not any(colours) or len(colours) > MOST_IN_LEGEND:
        return []
    return [Line2D([], [], color=colour, label=name) for name, colour in colours.items()]


def _style_keys(tags: list[str], panels: list[Panel], style: Style) -> list[Line2D]:
    """A key for each metric. One that has no line says why."""
    keys = []
    for tag in tags:
        means = [curve.mean[tag] for panel in panels if tag in panel.tags for curve in panel.curves]
        text = style.text(tag) + (" (infinite)" if np.isinf(pd.concat(means).dropna()).mean() == 1 else "")
        keys.append(Line2D([], [], color="0.25", linewidth=1.1, linestyle=_line_style(tag, tags), label=text))
    return keys


def _legend(owner: Any, keys: list[Line2D], **placement: Any) -> None:
    if keys:
        # Matplotlib drops a label that starts with an underscore, so the texts are set afterwards.
        legend = owner.legend(keys, ["."] * len(keys), frameon=False, fontsize=SMALL_FONT_SIZE, **placement)
        for text, key in zip(legend.get_texts(), keys, strict=True):
            text.set(text=textwrap.fill(str(key.get_label()), 56, max_lines=2), parse_math=False)


def _wrapped(text: str, inches: float) -> str:
    width = max(int(inches * CHARACTERS_PER_INCH), 12)
    return "\n".join(textwrap.fill(line, width, max_lines=3) for line in text.splitlines()[:3])
