import shlex
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import tabgym as tg
from tabgym.agents.catalogue import AGENTS
from tabgym.cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line):
        with pytest.raises(SystemExit) as ending:
            main(shlex.split(line))
        return ending.value.code, *capsys.readouterr()

    return call


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_every_listed_agent_trains(command, agent):
    horizon = "--horizon 5" if agent in ("optimistic-q-learning", "finite-horizon-ucbvi") else ""
    steps = 10_000 if agent == "variance-reduced-q" else 2000  # its first phase alone takes 2,400
    status, out, _ = command(f"train {agent} river-swim --steps {steps} --points 2 --logdir run {horizon}")
    assert status == 0
    assert AGENTS[agent][0] in out
    assert tg.runs.load("run").curves["step"].tolist() == [steps // 2, steps]


@pytest.mark.slow
def test_train_equals_the_python_call_and_plot_draws_it(command):
    line = "train phased-td FrozenLake-v1 --gamma 0.9 --steps 1e5 --seeds 2 --set n=50 --grid 'k=1,[4,2]'"
    assert command(line)[0] == command(line)[0] == 0
    (folder,) = Path("runs").iterdir()
    expected = tg.run(
        tg.agents.PhasedTD, "FrozenLake-v1", 1e5, 2, params={"n": 50, "gamma": 0.9}, grid={"k": [1, [4, 2]]}
    )
    assert tg.runs.load(folder).curves.equals(expected.curves)
    assert command("train q-learning Blackjack-v1 --steps 100")[0] == 0
    assert command("plot runs -o both.pdf")[0] == 0
    assert Path("both.pdf").read_bytes().startswith(b"%PDF")


def test_the_output_says_what_was_taken(command):
    _, out, notes = command("train q-learning FrozenLake-v1 --access no-reset --steps 100")
    assert "gamma = 0.99" in notes
    assert "continuing problem" in out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train q-lerning ring", "did you mean q-learning"),
        ("train q-learning ring --set alpha", "NAME=VALUE"),
        ("train q-learning ring --set alfa=0.1", "no setting 'alfa'"),
        ("train q-learning ring --steps 0", "steps"),
        ("train phased-q ring --access episodic", "generative"),
        ("train q-learning CartPole-v1", "discrete"),
        ("train q-learning Nothing-v3", "Nothing"),
        ("plot nowhere", "not a run folder"),
    ],
)
def test_bad_input_exits_with_status_2_and_its_cause(command, line, cause):
    status, _, error = command(line)
    assert status == 2
    assert cause in error.splitlines()[-1]


def test_a_study_on_the_command_line_equals_the_python_call(command):
    line = (
        "train q-learning:alpha=0.1,epsilon=0.3,sarsa garnet:n_states=6 --family 2 --steps 500 --logdir run"
    )
    status, out, _ = command(line)
    assert status == 0
    assert "SARSA on garnet:n_states=6 1" in out
    assert "The agents differ in these settings" in out
    envs = [
        tg.envs.EpisodicEnv(mdp, 200) for mdp in tg.runs.family(tg.problems.garnet, 2, n_states=6).values()
    ]
    expected = tg.run([(tg.agents.QLearning, {"alpha": 0.1, "epsilon": 0.3}), tg.agents.SARSA], envs, 500)
    assert tg.runs.load("run").curves.drop(columns="problem").equals(expected.curves.drop(columns="problem"))


def test_a_suite_is_printed_as_one_score_per_agent(command):
    status, out, _ = command("train q-learning,sarsa exploration --grid alpha=0.1,0.2 --steps 100 --points 1")
    assert status == 0
    assert "score" in out
    assert "DeepSea" not in out


@pytest.mark.parametrize(("agent", "unit"), [("sarsa", "episodes"), ("phased-q", "phases")])
def test_the_default_folder_grows_in_any_unit(command, agent, unit):
    assert command(f"train {agent} river-swim --{unit} 4 --points 2")[0] == 0
    assert f"After 12 {unit}" in command(f"train {agent} river-swim --{unit} 12 --points 2")[1]
    (folder,) = Path("runs").iterdir()
    assert tg.runs.load(folder).curves["step"].tolist() == [2, 4, 6, 12]


def test_a_family_stands_beside_problems_that_are_not_random(command):
    assert command("train q-learning river-swim garnet --family 2 --steps 10 --logdir run")[0] == 0
    assert tg.runs.load("run").final["problem"].tolist() == ["river-swim", "garnet 0", "garnet 1"]
    assert "--family needs a random problem" in command("train q-learning river-swim --family 2")[2]


def test_an_agent_of_ones_own_is_imported_from_the_current_folder(command, monkeypatch):
    monkeypatch.setattr("sys.path", sys.path.copy())
    Path("my_paper.py").write_text("import tabgym as tg\nclass Mine(tg.agents.QLearning): pass\n")
    assert command("train my_paper.Mine:alpha=0.5,sarsa river-swim --steps 10 --logdir run")[0] == 0
    assert tg.runs.load("run").agent(agent="Mine").alpha == 0.5
    for name, message in {
        "my_paper.py": "paper.Mine",
        "my_paper.Min": "no class Min",
        "no.Mine": "'no'",
    }.items():
        assert message in command(f"train {name} river-swim")[2]


@pytest.mark.slow
def test_an_env_of_ones_own_is_imported_from_the_current_folder(command, monkeypatch):
    monkeypatch.setattr("sys.path", sys.path.copy())
    monkeypatch.setitem(gym.registry, "Pond-v0", None)  # so that it is removed afterwards
    del gym.registry["Pond-v0"]
    lake = "gymnasium.envs.toy_text:FrozenLakeEnv"
    Path("my_envs.py").write_text(f"import gymnasium\ngymnasium.register('Pond-v0', {lake!r})\n")
    assert command("train q-learning my_envs:Pond-v0 --steps 10 --logdir run")[0] == 0
    assert tg.runs.load("run").agent().q.shape == (16, 4)


def test_train_reads_schedules_and_the_optimal_policy(command):
    line = "train retrace grid-4x3 --episodes 50 --points 1 --logdir run --set policy=optimal"
    assert command(f"{line} --set 'alpha=LinearDecay(0.5, 0.1, 30, by=episodes)'")[0] == 0
    agent = tg.runs.load("run").agent(seed=0)
    assert agent.alpha == tg.agents.LinearDecay(0.5, 0.1, 30, "episodes")
    mdp = tg.problems.grid_4x3()
    assert tg.planners.evaluate(mdp, agent.policy).start_value == pytest.approx(0.7053, abs=1e-4)


@pytest.mark.parametrize("text", ["LinearDecay(1)", "Decay(1/2)", "Decay(1", "Decay(rate=1)", "Decay"])
def test_a_schedule_that_cannot_be_read_is_refused_with_its_fields(command, text):
    status, _, err = command(f"train sarsa cliff --set 'epsilon={text}'")
    assert status == 2
    assert "Decay(start, " in err
