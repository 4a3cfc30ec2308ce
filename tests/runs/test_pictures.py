import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver

import tabgym as tg
from tabgym import problems
from tabgym.runs.pictures import state_picture


def drawn(*arguments):
    figure = state_picture(*arguments)
    figure.savefig(io.BytesIO(), dpi=30)
    return figure.axes


def test_a_grid_shows_each_value_and_arrow_in_its_cell():
    values, policy = np.arange(11.0), np.array([0, 1, 2, 0, 3, 0, 0, 0, 0, 0, 0])
    values[5:] = np.nan
    axes = drawn(problems.grid_4x3(), values, "v", policy)[0]
    assert axes.images[-1].get_array().filled(-1).tolist() == [[0, 1, 2, 3], [4, -1, -1, -1], [-1] * 4]
    (arrows,) = (artist for artist in axes.collections if isinstance(artist, Quiver))
    assert np.round([arrows.Y, arrows.X]).T.tolist() == [[0, 0], [0, 1], [0, 2], [1, 0]]
    assert np.sign([arrows.V, arrows.U]).T.tolist() == [[-1, 0], [0, 1], [1, 0], [0, -1]]


def test_bars_leave_out_nan_and_keep_names_as_text():
    mdp = tg.MDP.from_outcomes([(r"$\bad$", r"$\bad$", "b", 1, 0), ("b", "_go", "c", 1, 0)], 0.9)
    axes = drawn(mdp, [2, -1, np.nan], r"$\bad$", np.eye(2)[[0, 1, 0]])[0]
    assert [bar.get_height() for bar in axes.patches] == [2, -1]
    assert len(axes.get_legend().get_texts()) == 2


def test_a_policy_may_be_given_by_name():
    mdp = tg.MDP.from_outcomes([("a", "go", "b", 1, 1), ("a", "wait", "a", 1, 1)], 0.9)
    legend = drawn(mdp, [1, 0], "v", {"a": "wait"})[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["wait"]


def test_many_states_are_binned():
    mean = drawn(problems.queue(6000), np.arange(6000), "v", np.arange(6000) % 3)[0].lines[0].get_ydata()
    assert mean == pytest.approx(np.arange(6000).reshape(300, -1).mean(1))


@pytest.mark.parametrize(
    "problem",
    [problems.grid_4x3, problems.blackjack, problems.ring, problems.gambler, lambda: problems.ring(4000)],
)
def test_a_picture_of_nothing_has_no_legend_of_actions(problem):
    mdp = problem()
    assert (
        drawn(mdp, np.full(mdp.n_states, np.nan), "v", np.zeros(mdp.n_states, int))[-1].get_legend() is None
    )


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match="20 states"):
        state_picture(problems.ring(), [1], "v")
    with pytest.raises(ValueError, match="policy has shape"):
        state_picture(problems.ring(), np.ones(20), "v", [0])


def test_end_states_are_blank_and_hopeless_ones_are_marked():
    lake = tg.MDP.from_gym("FrozenLake-v1", gamma=0.9)
    values = np.where(np.arange(16) == 3, -np.inf, np.where(lake.terminal, 0, 0.5))
    axes = drawn(lake, values, "v", np.zeros(16, int))[0]
    assert axes.images[-1].get_array().mask.ravel().nonzero()[0].tolist() == [3, 5, 7, 11, 12, 15]
    assert [text.get_position()[0] for text in axes.texts if text.get_text() == "-∞"] == [3]

    absorbing = tg.MDP.from_outcomes([(0, 0, 1, 1, 2), (1, 0, 1, 1, 0), (2, 0, 2, 1, -1)], 1)
    axes = drawn(absorbing, [2, 0, -np.inf], "v", [0, 0, 0])[0]
    assert [bar.get_height() for bar in axes.patches] == [2]
    assert axes.collections[0].get_offsets()[:, 0].tolist() == [2]
    assert axes.texts[0].get_text() == "-∞ in 1 of 3 states"


@pytest.mark.parametrize(
    "problem", [problems.grid_4x3, problems.blackjack, problems.ring, lambda: problems.ring(4000)]
)
def test_every_picture_takes_axes_and_limits(problem):
    mdp, figure = problem(), Figure()
    left, right = figure.subplots(1, 2)
    values, policy = np.ones(mdp.n_states), mdp.available.argmax(1)
    assert state_picture(mdp, values, "v", policy, ax=right, vmin=-2, vmax=3) is figure
    assert (left.has_data(), right.get_title(), figure.get_suptitle()) == (False, "v", "")
    main = right if right.has_data() else right.child_axes[0]
    assert (main.images[-1].get_clim() if main.images else main.get_ylim()) == (-2, 3)


def test_a_finite_horizon_is_drawn_by_step_and_state_or_at_one_step():
    maze = tg.problems.gridworld("S./.G", gamma=0.5)
    timed = maze.with_horizon(2)
    for mdp, plan in (maze, tg.planners.backward_induction(maze, 2)), (timed, tg.planners.solve(timed)):
        for step, expected in (None, [[0.5, 1, 1, np.nan], [0, 1, 1, np.nan]]), (1, [[0, 1], [1, np.nan]]):
            heat = tg.runs.state_picture(mdp, plan, step=step).axes[0].images[-1]
            np.testing.assert_allclose(heat.get_array().filled(np.nan), expected)
    with pytest.raises(ValueError, match="step needs a finite horizon"):
        tg.runs.state_picture(maze, np.zeros(4), step=0)


def test_a_wall_that_is_a_state_shows_no_value():
    maze = tg.problems.blocking_maze()
    heat = tg.runs.state_picture(maze, tg.planners.solve(maze)).axes[0].images[-1]
    assert heat.get_array().mask[maze.layout.symbols == "#"].all()


def test_a_state_without_a_main_action_is_drawn_as_mixed():
    mdp = tg.problems.forest()
    policy = np.array([[0.9, 0.1], [0.45, 0.55], [1, 0]])
    (axes,) = tg.runs.state_picture(mdp, [1, 2, 3], policy=policy).axes
    first, second, third = (bar.get_facecolor() for bar in axes.patches)
    assert first == third != second
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["mixed", str(mdp.action_names[0])]
