import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from scipy import stats

import tabgym as tg


def study(n_agents=6, n_problems=12):
    rng, steps = np.random.default_rng(0), [10, 100, 1000]
    index = pd.MultiIndex.from_product(
        [
            [f"agent {i}" for i in range(n_agents)],
            [f"problem {i}" for i in range(n_problems)],
            range(3),
            steps,
        ],
        names=["agent", "problem", "seed", "step"],
    )
    frame = index.to_frame(index=False)
    for tag in "error/max", "bound/certificate", "policy/loss":
        frame[tag] = rng.uniform(1, 2, len(frame)) / frame["step"]
    return tg.runs.Result(frame, unit="episodes")


def one_problem():
    return study(2, 1)


def texts(legend):
    return [text.get_text() for text in legend.get_texts()]


@pytest.mark.parametrize(("suffix", "magic"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_a_figure_shows_means_and_bands_in_words(suffix, magic, tmp_path):
    result = one_problem()
    figure = result.plot(tmp_path / f"figure.{suffix}", ["error/max", "bound/certificate"])
    assert (tmp_path / f"figure.{suffix}").read_bytes().startswith(magic)
    (axes,) = figure.axes
    assert (axes.get_yscale(), axes.get_xlabel(), axes.get_ylabel()) == (
        "log",
        "episodes",
        "error and its bounds",
    )
    assert texts(figure.legends[0]) == ["agent 0", "agent 1", "max error", "certificate"]
    assert figure.get_figwidth() <= 3.5
    last = result.curves.query("agent == 'agent 0' and step == 1000")["error/max"]
    assert axes.lines[0].get_ydata()[-1] == pytest.approx(last.mean())
    band = axes.collections[0].get_paths()[0].vertices
    assert band[band[:, 0] == 1000, 1].max() == pytest.approx(
        stats.ttest_1samp(last, 0).confidence_interval().high
    )


def test_pdfs_embed_truetype_fonts_however_they_are_saved(tmp_path):
    plain = Figure()
    plain.suptitle("text")
    tg.runs.save_figure(plain, tmp_path / "plain.pdf")
    one_problem().plot(metrics="error/max").savefig(tmp_path / "ours.pdf")
    for file in tmp_path.iterdir():
        assert b"/FontFile2" in file.read_bytes()
        assert b"/Type3" not in file.read_bytes()


@pytest.mark.slow
def test_a_study_has_one_panel_per_problem_and_one_colour_per_agent():
    result = study()
    result = tg.runs.Result(result.curves.query("not (agent == 'agent 0' and problem == 'problem 3')"))
    figure = result.plot()
    assert [axes.get_title() for axes in figure.axes] == [f"problem {i}" for i in (0, 1, 2, *range(4, 12), 3)]
    colours = [[line.get_color() for line in axes.lines] for axes in figure.axes]
    assert len(set(colours[0])) == 6
    assert colours == [colours[0]] * 11 + [colours[0][1:]]
    figure.draw_without_rendering()
    boxes = [axes.get_tightbbox() for axes in figure.axes] + [figure.legends[0].get_window_extent()]
    assert not any(a.overlaps(b) for i, a in enumerate(boxes) for b in boxes[:i])


def test_size_labels_and_axes_can_be_set():
    labels = {"agent 0": "Ours", "problem 1": "Maze", "policy/loss": "regret of the policy"}
    figure = study(2, 2).plot(size=(5, 2), labels=labels, title="Results")
    assert figure.get_size_inches().tolist() == [5, 2]
    assert (figure.axes[1].get_title(), figure.axes[0].get_ylabel()) == ("Maze", "regret of the policy")
    assert (texts(figure.legends[0]), figure.get_suptitle()) == (["Ours", "agent 1"], "Results")

    own = Figure()
    left, middle, right = own.subplots(1, 3)
    assert one_problem().plot(ax=left) is own
    assert tg.runs.side_by_side({"a": one_problem()}, ["policy/loss"], ax=right) is own
    assert [len(axes.lines) for axes in own.axes] == [4, 0, 2]
    assert (own.legends, middle.get_xlabel()) == ([], "")
    with pytest.raises(ValueError, match="2 panels, but ax holds 1"):
        study(2, 2).plot(ax=middle)


def test_names_are_not_read_as_formulas_or_hidden():
    names = [r"$\bad$", "_private", "50% <b>"]
    frame = pd.DataFrame({"agent": names, "problem": names, "seed": 0, "step": 1, r"$\worse$": 1.0})
    figure = tg.runs.Result(frame).plot(title=names[0], x_label=names[0])
    figure.savefig(io.BytesIO(), dpi=20)
    assert texts(figure.legends[0]) == [axes.get_title() for axes in figure.axes] == names


@pytest.mark.parametrize(
    "values", [[np.inf] * 3, [np.nan] * 3, [0, 0, 0], [np.inf, 1, np.inf], [100, 0.1, 0]]
)
def test_finite_values_are_within_the_axes_and_infinite_ones_are_marked(values):
    frame = pd.DataFrame({"seed": 0, "step": [0, 10, 1000], "policy/loss": values})
    figure = tg.runs.Result(frame).plot()
    assert figure._repr_png_().startswith(b"\x89PNG")
    low, high = figure.axes[0].get_ylim()
    marks = [item for item in figure.axes[0].collections if isinstance(item, PathCollection)]
    assert sum(len(item.get_offsets()) for item in marks) == values.count(np.inf)
    assert all(low <= value <= high for value in values if np.isfinite(value))


def test_a_small_last_loss_is_drawn_clear_of_zero_however_large_the_first_was():
    frame = pd.DataFrame({"seed": 0, "step": [1, 10, 100, 1000], "policy/loss": [1e12, 1e8, 0, 5e4]})
    (axes,) = tg.runs.Result(frame).plot().axes
    to_axes = axes.transData + axes.transAxes.inverted()
    (_, zero), (_, last) = to_axes.transform([(1000, 0), (1000, 5e4)])
    assert last - zero > 0.05


@pytest.mark.parametrize("losses", [[1e40, 1e30, 1e22], [1e300, 1e3, 0]])
def test_the_huge_losses_of_very_long_episodes_are_drawn_with_their_band(losses):
    both = np.outer([0.5, 1.5], losses).ravel()
    result = tg.runs.Result(
        pd.DataFrame({"seed": [0, 0, 0, 1, 1, 1], "step": [1, 2, 3] * 2, "policy/loss": both})
    )
    half = result.band(result.curves)[1]["policy/loss"]
    assert half.tolist() == pytest.approx(np.array(losses) * 0.5 * stats.t.ppf(0.975, 1))
    figure = result.plot()
    assert figure._repr_png_().startswith(b"\x89PNG")
    (axes,) = figure.axes
    heights = (axes.transData + axes.transAxes.inverted()).transform([(1, y) for y in [0, *losses]])[:, 1]
    assert all(0.05 < height - heights[0] <= 1 for height, y in zip(heights[1:], losses, strict=True) if y)


def test_regret_is_never_drawn_as_linear_against_logarithmic_steps():
    steps = np.arange(1, 51)
    curves = {"seed": 0, "step": steps, "error/max": 1 / steps, "regret/pseudo": np.sqrt(steps)}
    scales = [
        (axes.get_xscale(), axes.get_yscale()) for axes in tg.runs.Result(pd.DataFrame(curves)).plot().axes
    ]
    assert scales == [("log", "log"), ("linear", "linear")]


def test_the_return_of_episodes_gets_one_panel():
    curves = {"seed": 0, "step": [1, 2], "rollout/ep_rew_mean": [1, 2], "episode/return": [1, 2]}
    assert [axes.get_ylabel() for axes in tg.runs.Result(pd.DataFrame(curves)).plot().axes] == [
        "episode return"
    ]


def test_infinite_means_are_explained_and_stay_on_the_axis():
    curves = {"seed": 0, "step": [1, 5, 9, 10], "policy/loss": [np.inf, np.inf, 2, 1]}
    figure = tg.runs.Result(pd.DataFrame(curves | {"bound/policy_loss": np.inf})).plot()
    assert texts(figure.legends[0]) == ["policy loss", "policy loss bound (infinite)", "infinite"]
    assert figure.axes[0].get_xlim()[0] <= 1


def test_a_band_that_reaches_zero_runs_into_a_log_axis():
    curves = pd.DataFrame({"seed": [0, 0, 1, 1], "step": [1, 2, 1, 2], "error/max": [100, 1, 900, 1.01]})
    (axes,) = tg.runs.Result(curves).plot().axes
    corners = axes.collections[0].get_paths()[0].vertices
    assert corners[corners[:, 0] == 1, 1].min() <= axes.get_ylim()[0]
