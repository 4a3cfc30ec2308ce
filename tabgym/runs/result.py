"""The curves of a run or a study, in memory."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tabgym.runs import tables
from tabgym.runs.display.charts import SECONDARY
from tabgym.runs.display.names import range_text
from tabgym.support import checks
from tabgym.support.files import PathLike
from tabgym.support.text import notebook_block

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CONFIDENCE = 0.95
MOST_ROWS_SHOWN = 80


class Result:
    """Learning curves over seeds, with their tables and figures. `tg.run` and `tg.runs.load` return one.

    A configuration is one agent with one choice of settings on one problem.

    Args:
        curves: One row per configuration, seed and checkpoint. The columns that name the configuration come
            first, then "seed" and "step", then one column per metric.
        name: The run's name, which titles its figures.
        settings: The settings that all configurations share.
        notes: Sentences on what the run did.
        cells: One row per seed of each configuration: "seed", "samples", "seconds" of learning, and the
            "reason" for a divergence.
        unit: What "step" counts, such as "transitions", "episodes" or "phases".
        details: One row per configuration: the agent's "settings" as a dict, defaults included, and the start
            values "optimal_value" and "uniform_value".
        restore: A function from a configuration, as a dict, and a seed to the trained agent.

    Attributes:
        grid_columns: The columns that name a configuration: "agent" and "problem" in a study, then the grid's.

    Example:
        >>> result = tg.run(tg.agents.QLearning, "FrozenLake-v1", steps=10_000, seeds=4, points=5)
        >>> result.curves["step"].unique().tolist()
        [2000, 4000, 6000, 8000, 10000]
        >>> figure = result.plot(metrics=["error/max", "bound/certificate"])
    """

    def __init__(
        self,
        curves: pd.DataFrame,
        name: str = "run",
        settings: Mapping[str, Any] | None = None,
        notes: Sequence[str] = (),
        cells: pd.DataFrame | None = None,
        *,
        unit: str = "transitions",
        details: pd.DataFrame | None = None,
        restore: Callable[[dict[str, Any], int], Any] | None = None,
    ) -> None:
        columns = list(curves.columns)
        if "seed" not in columns or columns[columns.index("seed") + 1 :][:1] != ["step"]:
            raise ValueError(f'curves must have the columns "seed" and "step" side by side, not {columns}')
        self.curves = curves
        self.name = name
        self.settings = dict(settings or {})
        self.notes = list(notes)
        self.unit = unit
        self.grid_columns: list[str] = columns[: columns.index("seed")]
        cell_columns = [*self.grid_columns, "seed", "samples", "seconds", "reason"]
        self.cells = pd.DataFrame(columns=cell_columns) if cells is None else cells
        self.details = pd.DataFrame(columns=self.grid_columns) if details is None else details
        self._restore = restore

    @property
    def metrics(self) -> list[str]:
        """The tags of the curves."""
        return list(self.curves.columns[len(self.grid_columns) + 2 :])

    @property
    def diverged(self) -> pd.DataFrame:
        """The cells that diverged. From then on their errors are infinite and their "diverged" curve is 1."""
        return self.cells[self.cells["reason"] != ""]

    @property
    def final(self) -> pd.DataFrame:
        """One row per configuration: each metric's mean over seeds at the last step."""
        rows = []
        for point, curves in self.configurations():
            mean, _ = self.band(curves[curves["step"] == curves["step"].max()])
            rows.append(point | mean.iloc[0].to_dict())
        return pd.DataFrame(rows)

    @property
    def differences(self) -> pd.DataFrame:
        """The settings in which the agents differ, defaults included: one row per agent, one column per setting."""
        return tables.differences(self)

    def configurations(self) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
        """Each configuration, as a dict by column, with its rows of `curves`."""
        if not self.grid_columns:
            if len(self.curves):
                yield {}, self.curves
            return
        for values, rows in self.curves.groupby(self.grid_columns, sort=False, dropna=False):
            plain = (value.item() if isinstance(value, np.generic) else value for value in values)
            yield dict(zip(self.grid_columns, plain, strict=True)), rows

    def cells_by_configuration(self) -> list[pd.DataFrame]:
        """The rows of `cells`, in the order of `configurations`."""
        if not self.grid_columns:
            return [self.cells]
        return [rows for _, rows in self.cells.groupby(self.grid_columns, sort=False, dropna=False)]

    def details_of(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """One configuration's row of `details`, without the entries that are unknown.

        Args:
            point: The configuration, as `configurations` gives it.
        """
        rows = tables.matching(self.details, point).drop(columns=self.grid_columns)
        return dict(rows.iloc[0].dropna()) if len(rows) else {}

    def select(self, **labels: Any) -> Result:
        """The part of this result that has these labels.

        Args:
            **labels: A value, or a list of values, for any of `grid_columns`: `agent="SARSA"`, `alpha=[0.1, 0.5]`.
        """
        wanted = {}
        for key, values in labels.items():
            if key not in self.grid_columns:
                raise ValueError(
                    f"this result has no column {key!r}: its configurations vary in {self.grid_columns}"
                )
            known = self.curves[key].drop_duplicates().tolist()
            wanted[key] = _labels_meant(key, values, known)
        curves, cells, details = (
            tables.matching(table, wanted) for table in (self.curves, self.cells, self.details)
        )
        if curves.empty:
            raise ValueError(f"no configuration has all of {labels}")
        shared = self.name, self.settings, self.notes
        return Result(curves, *shared, cells, unit=self.unit, details=details, restore=self._restore)

    def agent(self, seed: int | None = None, **labels: Any) -> Any:
        """The trained agent of one seed of one configuration.

        Args:
            seed: The seed. By default it is the first.
            **labels: Enough of `grid_columns` to single out a configuration: `agent="SARSA", problem="Taxi-v4"`.
        """
        if self._restore is None:
            raise ValueError("this result holds only curves: agents come from tg.run and tg.runs.load")
        if "agent" not in self.grid_columns and _plain_label(labels.get("agent")) == self.name:
            del labels["agent"]
        (point, rows), *others = self.select(**labels).configurations()
        if others:
            open_keys = [key for key in point if any(other[key] != point[key] for other, _ in others)]
            example = ", ".join(f"{key}={point[key]!r}" for key in open_keys)
            raise ValueError(f"{len(others) + 1} configurations match: choose one, as in {example}")
        seeds = rows["seed"].drop_duplicates().tolist()
        if seed is not None and seed not in seeds:
            raise ValueError(f"there is no seed {seed!r}: the seeds are {seeds!r:.200}")
        return self._restore(point, int(seeds[0] if seed is None else seed))

    def band(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """By step, the mean over seeds and the half-width of its 95% confidence interval (Student's t).

        Once a seed has diverged there is no finite mean: leaving that seed out would flatter the rest.

        Args:
            rows: One configuration's rows of `curves`.
        """
        from scipy.special import stdtrit

        values, steps = rows[self.metrics].astype(float), rows["step"]
        by_step = values.groupby(steps)
        mean, count = by_step.mean(), by_step.count()
        # At gamma = 1 a loss can be so large that its square overflows.
        size = mean.abs().clip(lower=1.0)
        spread = (values / size.loc[steps].to_numpy()).groupby(steps).std() * size
        half = spread / np.sqrt(count) * stdtrit(count - 1, (1 + CONFIDENCE) / 2)
        if "diverged" in mean:
            hidden = (mean["diverged"] > 0).to_numpy()[:, None] & (mean.columns != "diverged")
            mean = mean.mask(hidden & np.isfinite(mean))
        return mean, half

    def summary(
        self,
        metric: str | None = None,
        *,
        aggregate: str = "iqm",
        normalize: bool | None = None,
        per_problem: bool = False,
        confidence: float = 0.95,
        resamples: int = 2000,
    ) -> pd.DataFrame:
        """Aggregate a metric over seeds and problems, with stratified bootstrap intervals.

        Args:
            metric: The tag. By default it is "policy/loss", or else "error/max".
            aggregate: "iqm" for the interquartile mean, "mean" or "median", over all of an agent's runs.
            normalize: Whether to turn a policy's loss into a score, which is 0 for the uniform policy and 1 for an
                optimal one. By default every loss is normalized, if the problems' values are known.
            per_problem: Whether to give one row per problem and agent.
            confidence: The level of the intervals.
            resamples: The number of bootstrap resamples.

        Returns:
            One row per agent. The first column, "score" or else the tag, is the aggregate at the last step, and
            "low" and "high" are its interval. "AUC" is the same for the area under the curve, divided by the span
            of steps; there a score below 0 counts as 0. `to_latex`, `to_markdown` and `to_csv` escape the names.
            Unless `per_problem` is set, only the problems that every agent ran count.

        Example:
            >>> result = tg.run(tg.agents.QLearning, "FrozenLake-v1", steps=10_000, seeds=4, points=5)
            >>> result.summary("error/max").index.tolist()
            ['QLearning']
        """
        return tables.summary(self, metric, aggregate, normalize, per_problem, confidence, resamples)

    def steps_to(self, target: float, metric: str = "error/max") -> pd.DataFrame:
        """The first checkpoint at which a metric has fallen to `target`, or a return has risen to it.

        Args:
            target: The value to reach.
            metric: The tag.

        Returns:
            One row per configuration: the "median", "fastest" and "slowest" over seeds, and how many of the "seeds"
            "never" reached the target. Those count as infinitely slow.
        """
        return tables.steps_to(self, target, metric)

    def probability_of_improvement(
        self,
        agent: str | None = None,
        other: str | None = None,
        *,
        metric: str | None = None,
        higher_is_better: bool | None = None,
        confidence: float = 0.95,
        resamples: int = 2000,
    ) -> pd.DataFrame:
        """The probability that a run of one agent ends better than a run of another, on a random problem.

        Args:
            agent: The first agent, as `summary` names it. By default each is taken in turn.
            other: The agent to beat. By default each is taken in turn.
            metric: The tag. By default it is "policy/loss", or else "error/max".
            higher_is_better: The direction of a metric of your own.
            confidence: The level of the stratified bootstrap interval.
            resamples: The number of bootstrap resamples.

        Returns:
            One row per pair: the "probability", in which a tie counts half, and its interval from "low" to "high".
        """
        return tables.probability_of_improvement(
            self, agent, other, metric, higher_is_better, confidence, resamples
        )

    def plot(
        self,
        path: PathLike | None = None,
        metrics: Sequence[str] | None = None,
        log_x: bool | None = None,
        log_y: bool | None = None,
        x_label: str | None = None,
        *,
        y_label: str | None = None,
        title: str | None = None,
        labels: Mapping[str, str] | None = None,
        size: tuple[float, float] | None = None,
        ax: Any = None,
    ) -> Figure:
        """Draw means over seeds with their 95% confidence bands: one panel per problem, one colour per agent.

        Args:
            path: A `.png`, `.svg` or `.pdf` file to save the figure in.
            metrics: The tags to draw. An error shares a panel with its bounds. The default is the main metrics,
                and for several problems the policy's loss.
            log_x: Whether the steps are on a log scale. By default they are if a metric is.
            log_y: Whether the metrics are on a log scale. By default errors and bounds are.
            x_label: The label of the steps. By default it is `unit`.
            y_label: The label of the metrics. By default it names them in words.
            title: The figure's title. By default it is the only problem's name, or else `name`.
            labels: The text to show for any agent, problem or metric, by its name or tag.
            size: The width and height in inches. One panel fits a paper's column, and several fit its page.
            ax: A matplotlib Axes, or one per panel, to draw on in place of a new figure. Given a single Axes and no
                `metrics`, only the first chart is drawn.

        Returns:
            The matplotlib figure.
        """
        from tabgym.runs.display import panels, plots
        from tabgym.runs.display.figure_files import save_figure

        style = panels.Style(
            log_x, log_y, self.unit if x_label is None else x_label, y_label, labels or {}, size, ax
        )
        figure = plots.plot(self, metrics, title, style)
        if path is not None:
            save_figure(figure, path)
        return figure

    def write_tensorboard(self, logdir: PathLike, log_seeds: bool = False) -> None:
        """Write one TensorBoard run per configuration, in place of any that this method wrote for it before.

        Args:
            logdir: The folder to write to. It cannot be a run folder, which has logs of its own.
            log_seeds: Whether to add one run per seed to that of their mean.
        """
        from tabgym.runs.display.boards import write_board

        if Path(logdir, "run.json").exists():
            raise ValueError(f"{logdir} is a run folder, which has logs of its own: choose another logdir")
        write_board(self, logdir, log_seeds=log_seeds)

    def remarks(self) -> list[str]:
        """The lines to print below a table of this result: its notes, and the settings in which its agents differ."""
        differences = self.differences if {"agent", "run"} & set(self.grid_columns) else pd.DataFrame()
        lines = [f"  {line}" for line in tables.differences_in_words(differences)]
        return [*self.notes, "The agents differ in these settings:", *lines] if lines else list(self.notes)

    def __repr__(self) -> str:
        table = self.final.to_string(index=False, float_format="{:.4g}".format, max_rows=MOST_ROWS_SHOWN)
        return "\n".join([self._heading(), table if self.metrics else "no metrics", *self.remarks()])

    def _repr_html_(self) -> str:
        final = self.final
        hidden = [
            tag
            for tag in SECONDARY
            if tag in final and tag not in ("policy/loss_share", "coverage/unvisited")
        ]
        final = final.drop(columns=hidden if len(hidden) < len(self.metrics) else [])
        table = final.to_html(index=False, float_format="{:.4g}".format, na_rep="", max_rows=MOST_ROWS_SHOWN)
        remarks = "<br>".join(map(html.escape, self.remarks()))
        return notebook_block(f"<p><b>{html.escape(self._heading())}</b></p>{table}<p>{remarks}</p>")

    def _heading(self) -> str:
        if self.curves.empty:
            return f"{self.name}: no curves"
        ends = [rows["step"][rows["step"] == rows["step"].max()] for _, rows in self.configurations()]
        seeds = [len(end) for end in ends]
        mean = f", mean of {range_text(seeds)} seeds" if max(seeds) > 1 else ""
        return f"{self.name or 'Result'} after {range_text([end.iloc[0] for end in ends])} {self.unit}{mean}"


def _plain_label(value: Any) -> Any:
    return value.__name__ if isinstance(value, type) else value


def _labels_meant(key: str, values: Any, known: list[Any]) -> list[Any]:
    """The entries of a column that `values` stands for. A setting such as a schedule is held there as text."""
    if isinstance(values, list) and str(values) not in known:
        return [label for value in values for label in _labels_meant(key, value, known)]
    value = _plain_label(values)
    text = f"{type(value).__name__}{tuple(value)}" if hasattr(value, "_fields") else str(value)
    return [text if text in known else checks.choice(key, value, known)]
