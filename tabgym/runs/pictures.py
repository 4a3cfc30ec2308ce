"""One number per state, and a policy, as a figure."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from tabgym import planners
from tabgym.envs.rendering import COLOURS, INK, LANDMARK_COLOUR, PAPER
from tabgym.mdp.labels import printable
from tabgym.mdp.layout import BLANK, FLOOR, WALL, Layout
from tabgym.mdp.model import MDP
from tabgym.mdp.policies import as_probabilities
from tabgym.runs.display.figure_files import NotebookFigure, figure_of, given_axes
from tabgym.support import checks
from tabgym.support.arrays import Array, Bools, Floats, Ints

MAX_BARS, MAX_DOTS, BINS = 40, 3000, 300
MAX_NUMBERED_SIDE, MAX_ARROWS_PER_SIDE = 16, 40
MAX_ASPECT = 16
"""A thinner grid would be a sliver, so it is drawn as a chart."""
NO_ACTION, MIXED = -1, -2
MAIN_SHARE = 2 / 3
"""A state's choice is `MIXED` unless one action has this probability."""
PLAIN, INFINITE, MIXED_COLOUR = "#7d8590", "#a11d33", "#c4c9cf"
LUMINANCE = 0.299, 0.587, 0.114


class Scale(NamedTuple):
    """How values map to colours, or to the vertical axis of a chart."""

    vmin: float | None
    vmax: float | None
    cmap: Any


def state_picture(
    mdp: MDP,
    values: Any,
    title: str = "",
    policy: Any = None,
    *,
    step: int | None = None,
    ax: Any = None,
    vmin: float | None = None,
    vmax: float | None = None,
    cmap: Any = "viridis",
) -> Figure:
    """Draw one value per state: as a heat map on the MDP's grid, or else as a chart over the states.

    NaN is not shown, and neither are the states where episodes end. Infinite values are marked in dark red.

    Args:
        mdp: The model, which gives the grid and the names.
        values: An (S,) array. A solution or an agent stands for its `v` and its `policy`.
        title: The picture's title.
        policy: (S,) actions, (S, A) probabilities, or any other form that `evaluate` takes. Each state's action
            is drawn as an arrow where actions are moves, and otherwise as a colour. A state where no action has a
            probability of 2/3 gets no arrow, or the colour "mixed".
        step: Under a finite horizon, draw the states after this many steps, as the model without a horizon draws
            them. By default all steps are drawn, as one row each.
        ax: A matplotlib Axes to draw on, in place of a new figure.
        vmin: The lowest value of the colour scale or the chart's axis. By default it is the lowest finite one shown.
        vmax: The highest value, likewise.
        cmap: The matplotlib colour map of a heat map.

    Returns:
        The matplotlib figure.

    Example:
        >>> mdp = tg.MDP.from_gym("FrozenLake-v1", gamma=0.99)
        >>> figure = tg.runs.state_picture(mdp, tg.planners.solve(mdp), "optimal values", vmin=0, vmax=1)
    """
    if isinstance(values, planners.FiniteHorizonSolution):
        mdp = mdp if mdp.horizon else mdp.with_horizon(len(values.policy))
        values, policy = values.v[:-1].ravel(), values if policy is None else policy
    elif not hasattr(values, "__len__") and hasattr(values, "v"):
        policy = getattr(values, "policy", None) if policy is None else policy
        values = values.v
    values = checks.floats("values", values)
    if values.shape != (mdp.n_states,):
        raise ValueError(f"values has shape {values.shape}, but there are {mdp.n_states} states")
    values = blank_ends(mdp, values)
    actions = None if policy is None else _actions_shown(mdp, policy, mdp.terminal | ~np.isfinite(values))
    low, high = checked_limits(vmin, vmax)
    scale = Scale(low, high, cmap)

    layout = mdp.layout
    if mdp.base and mdp.horizon and step is not None:
        step = checks.integer("step", step, 0, mdp.horizon - 1)
        values = values.reshape(mdp.horizon, -1)[step]
        actions = None if actions is None else actions.reshape(mdp.horizon, -1)[step]
        mdp = mdp.base
        layout = mdp.layout
    elif mdp.base and mdp.horizon:
        layout = _timetable(mdp.base, mdp.horizon)
    elif step is not None:
        raise ValueError(
            "step needs a finite horizon: a model of mdp.with_horizon, or a plan of backward_induction"
        )
    if layout and max(layout.cells.shape) <= MAX_ASPECT * min(layout.cells.shape):
        panels = _panels(ax, title, *_grid_arrangement(layout, actions is not None and layout.moves is None))
        _draw_grid(panels, mdp, layout, values, actions, scale)
        return figure_of(panels[0])
    if mdp.n_states <= MAX_DOTS:
        panels = _panels(ax, title, (1, 1), (6.4, 4))
        _draw_each(panels[0], mdp, values, actions)
    else:
        panels = _panels(ax, title, (1 if actions is None else 2, 1), (6.4, 4))
        _draw_binned(panels, mdp, np.where(np.isinf(values), np.nan, values), actions)
    _mark_infinite(panels[0], values)
    panels[0].set_ylim(low, high)
    return figure_of(panels[0])


def _timetable(base: MDP, horizon: int) -> Layout:
    """A row for each step, and a column for each state."""
    cells = np.arange(horizon * base.n_states).reshape(horizon, -1)
    states = tuple(printable(name, 16) for name in base.state_names)
    steps = tuple(map(str, range(horizon)))
    return Layout(cells, row_names=steps, column_names=states, axis_titles=("step", "state"))


def checked_limits(vmin: float | None, vmax: float | None) -> tuple[float | None, float | None]:
    """The limits of a colour scale, of which either may be unset."""
    low = None if vmin is None else checks.number("vmin", vmin)
    high = None if vmax is None else checks.number("vmax", vmax, -np.inf if low is None else low, ends="(]")
    return low, high


def blank_ends(mdp: MDP, values: Floats) -> Floats:
    """`values`, with NaN for the 0 of a terminal state and for goals, cliffs and walls that no agent acts from."""
    blank, base = mdp.terminal & (values == 0), mdp.base or mdp
    if base.layout and (marked := base.layout.ends(base.terminal) & ~base.terminal).any():
        blank |= np.resize(marked & ~planners.reachable_states(base), mdp.n_states)
    return np.where(blank, np.nan, values)


def _actions_shown(mdp: MDP, policy: Any, hidden: Bools) -> Ints:
    if not isinstance(policy, np.ndarray | list | tuple):
        policy = as_probabilities(policy, mdp)
    policy = np.asarray(policy)
    if policy.shape not in ((mdp.n_states,), (mdp.n_states, mdp.n_actions)):
        raise ValueError(
            f"policy has shape {policy.shape}, but must be (S,) or (S, A) = {mdp.available.shape}"
        )
    chosen = np.where(hidden, 0, policy if policy.ndim == 1 else policy.argmax(1))
    actions = checks.indices("policy", chosen, mdp.n_actions)
    if policy.ndim == 2:
        actions = np.where(policy.max(1) < MAIN_SHARE, MIXED, actions)
    return np.where(hidden, NO_ACTION, actions)


def _panels(ax: Any, title: str, shape: tuple[int, int], size: tuple[float, float]) -> list[Any]:
    """One or two panels under the title: in a new figure of this size, or within the user's Axes."""
    if ax is None:
        figure = NotebookFigure(size, layout="compressed")
        if title:
            figure.suptitle(title, parse_math=False)
        return list(figure.subplots(*shape, squeeze=False).ravel())
    (outer,) = given_axes(ax, 1)
    if title:
        outer.set_title(title, parse_math=False)
    if shape == (1, 1):
        return [outer]
    outer.set_axis_off()
    stacked, abreast = [(0, 0.56, 0.8, 0.44), (0, 0, 0.8, 0.44)], [(0, 0, 0.36, 1), (0.54, 0, 0.36, 1)]
    return [outer.inset_axes(box) for box in (stacked if shape[0] == 2 else abreast)]


def _grid_arrangement(layout: Layout, two_panels: bool) -> tuple[tuple[int, int], tuple[float, float]]:
    """The rows and columns of panels, and the figure's size in inches."""
    height, width = layout.cells.shape
    cell = min(0.8, 6 / width, 5 / height)
    margin = 0.6 * bool(layout.axis_titles)
    across, down = max(cell * width, 2.4) + margin, max(cell * height, 1.2) + margin
    shape = (1, 1) if not two_panels else (2, 1) if width > 1.3 * height else (1, 2)
    return shape, ((across + 1.6) * shape[1], down * shape[0] + 0.6)


def _draw_grid(
    panels: list[Any], mdp: MDP, layout: Layout, values: Floats, actions: Ints | None, scale: Scale
) -> None:
    height, width = layout.cells.shape
    by_colour = len(panels) == 2
    for axes in panels:
        _draw_terrain(axes, layout)
    grid = layout.spread(values)
    if np.isinf(grid).any():
        panels[0].imshow(
            np.where(np.isinf(grid), 1, np.nan), cmap=ListedColormap([INFINITE]), interpolation="nearest"
        )
    heat = panels[0].imshow(grid, interpolation="nearest", **scale._asdict())
    figure = figure_of(panels[0])
    box = panels[0].get_position()
    inches = min(box.width * figure.get_figwidth() / width, box.height * figure.get_figheight() / height)
    bar_width = min(0.15 / (inches * width), 0.08)
    figure.colorbar(heat, cax=panels[0].inset_axes((1 + bar_width, 0, bar_width, 1)))
    brightness = heat.to_rgba(np.where(np.isfinite(grid), grid, 0))[..., :3] @ LUMINANCE
    inks = np.where(np.isinf(grid) | (np.isfinite(grid) & (brightness < 0.5)), PAPER, INK)

    numbered = max(height, width) <= MAX_NUMBERED_SIDE and inches >= 0.2
    if max(height, width) <= MAX_ARROWS_PER_SIDE:
        _write_cells(panels[0], layout, values, inks, 72 * inches, numbered, actions is not None)
    if actions is not None and by_colour:
        palette = _action_colours(mdp, actions, panels[1])
        panels[1].imshow(palette[layout.spread(actions, NO_ACTION)] * (layout.cells >= 0)[..., None])
    elif actions is not None:
        stride = -(-max(height, width) // MAX_ARROWS_PER_SIDE)
        states = np.flatnonzero((actions >= 0) & (layout.positions % stride == 0).all(1))
        row, column = layout.positions[states].T
        downward, rightward = layout.directions(actions)[states].T
        length = stride * (0.38 if numbered else 0.7) / np.maximum(np.hypot(downward, rightward), 1e-9)
        arrows = column, row - 0.14 * numbered, rightward * length, downward * length
        style = {"angles": "xy", "scale_units": "xy", "units": "xy", "scale": 1, "pivot": "middle"}
        thickness = stride * (0.05 if numbered else 0.09)
        panels[0].quiver(*arrows, color=inks[row, column], width=thickness, headwidth=4, **style)


def _draw_terrain(axes: Any, layout: Layout) -> None:
    symbols, codes = np.unique(layout.symbols, return_inverse=True)
    colours = ListedColormap([COLOURS.get(symbol, LANDMARK_COLOUR) for symbol in symbols])
    axes.imshow(codes, cmap=colours, vmin=-0.5, vmax=len(symbols) - 0.5, interpolation="nearest")
    for axis, names in (axes.yaxis, layout.row_names), (axes.xaxis, layout.column_names):
        step = 1 + len(names) // 25
        axis.set_ticks(range(0, len(names), step), names[::step], fontsize=7, parse_math=False)
    if max(map(len, layout.column_names), default=0) > 3:
        axes.tick_params("x", labelrotation=90)
    for axis, title in zip((axes.yaxis, axes.xaxis), layout.axis_titles, strict=False):
        axis.set_label_text(title, parse_math=False)
    axes.tick_params(length=0)
    axes.set_frame_on(False)


def _write_cells(
    axes: Any, layout: Layout, values: Floats, inks: Array, points: float, numbered: bool, arrows: bool
) -> None:
    """Landmarks, and the values where there is room. `points` is the side of a cell."""
    for (row, column), value in np.ndenumerate(layout.spread(values)):
        style = {
            "color": inks[row, column],
            "ha": "center",
            "va": "center",
            "parse_math": False,
            "in_layout": False,
        }
        if (symbol := layout.symbols[row, column]) not in (FLOOR, WALL, BLANK):
            shift, size = (0, 0.4) if np.isnan(value) else (0.34, 0.22)
            axes.text(column - shift, row - shift, symbol, size=size * points, weight="bold", **style)
        if numbered and not np.isnan(value):
            axes.text(column, row + 0.26 * arrows, _short(value), size=min(0.26 * points, 11), **style)


def _short(value: float) -> str:
    size = abs(value)
    if size == np.inf:
        return "∞" if value > 0 else "-∞"
    if size >= 1e5 or 0 < size < 1e-3:
        return f"{value:.0e}".replace("e+0", "e").replace("e-0", "e-")
    return f"{value:.0f}" if size >= 100 else f"{round(value, 3):.3g}"


def _mark_infinite(axes: Any, values: Floats) -> None:
    """A chart cannot reach an infinite value, so a triangle on its edge points to it."""
    for value, edge, marker in (-np.inf, 0.02, "v"), (np.inf, 0.98, "^"):
        if len(states := np.flatnonzero(values == value)):
            text = f"{_short(value)} in {len(states):,} of {len(values):,} states"
            states = states[np.unique(states * MAX_DOTS // len(values), return_index=True)[1]]
            place = axes.get_xaxis_transform()
            axes.scatter(
                states, np.full(len(states), edge), 24, INFINITE, marker=marker, transform=place, zorder=3
            )
            note = {"color": INFINITE, "size": 8, "ha": "right", "backgroundcolor": PAPER}
            axes.text(0.98, 0.07 if value < 0 else 0.9, text, transform=axes.transAxes, **note)


def _draw_each(axes: Any, mdp: MDP, values: Floats, actions: Ints | None) -> None:
    _chart(axes, mdp)
    states = np.flatnonzero(np.isfinite(values))
    colours: Any = PLAIN if actions is None else _action_colours(mdp, actions, axes)[actions[states]]
    if mdp.n_states > MAX_BARS:
        axes.scatter(
            states, values[states], s=np.clip(3000 / mdp.n_states, 4, 20), color=colours, linewidths=0
        )
        return
    axes.bar(states, values[states], color=colours if len(states) else PLAIN)
    names = [printable(name, 16) for name in mdp.state_names]
    upright = max(map(len, names)) * len(names) > 50
    axes.set_xticks(range(len(names)), names, rotation=90 * upright, fontsize=8, parse_math=False)


def _draw_binned(panels: list[Any], mdp: MDP, values: Floats, actions: Ints | None) -> None:
    edges = np.linspace(0, mdp.n_states, BINS + 1).astype(int)
    starts, middles = edges[:-1], (edges[:-1] + edges[1:]) / 2
    counts = np.add.reduceat(~np.isnan(values), starts, dtype=float)
    counts[counts == 0] = np.nan
    low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    panels[0].fill_between(middles, low, high, color=PLAIN, alpha=0.3, linewidth=0, label="range")
    panels[0].plot(middles, np.add.reduceat(np.nan_to_num(values), starts) / counts, ".-", ms=2, label="mean")
    panels[0].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for axes in panels:
        _chart(axes, mdp)
    if actions is not None:
        panels[0].set(xlabel="", xticklabels=[])
        palette = _action_colours(mdp, actions, panels[1])
        used = np.unique(actions[actions != NO_ACTION])
        if len(used):
            shares = [np.add.reduceat(actions == action, starts, dtype=float) / counts for action in used]
            panels[1].stackplot(middles, np.nan_to_num(shares), colors=palette[used])
        panels[1].set(ylabel="share of states", ylim=(0, 1))


def _chart(axes: Any, mdp: MDP) -> None:
    margin = 0.6 + mdp.n_states / 100
    axes.set(xlabel="state", xlim=(-margin, mdp.n_states - 1 + margin))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.spines[["top", "right"]].set_visible(False)


def _action_colours(mdp: MDP, actions: Ints, axes: Any) -> Floats:
    """One colour per action, then those of `MIXED` and `NO_ACTION`, with their legend beside `axes`."""
    n = mdp.n_actions
    own = colormaps["tab10"](np.arange(n)) if n <= 10 else colormaps["turbo"](np.linspace(0, 1, n))
    palette = np.vstack([own, to_rgba_array([MIXED_COLOUR, COLOURS[FLOOR]])])
    used = np.unique(actions[actions != NO_ACTION])
    listed = used[:: 1 + len(used) // 13]
    handles = [Patch(color=palette[action]) for action in listed]
    names = [
        "mixed" if action == MIXED else printable(mdp.action_names[action], 20).replace("$", r"\$")
        for action in listed
    ]
    if handles:
        axes.legend(handles, names, title="action", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return palette
