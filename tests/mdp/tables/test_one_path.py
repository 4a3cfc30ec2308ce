"""A file reads as its DataFrame does, and `load` reads what `save` wrote."""

import itertools
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tabgym as tg

LABELS = {
    "from zero": [0, 1, 2],
    "from one": [1, 2, 3],
    "negative": [-1, 0, 10],
    "whole floats": [0.0, 1.0, 2.0],
    "decimals": [2.5, 10.5, 3.0],
    "names": ["low", "NA", "high"],
    "padded with zeros": ["00", "01", "10"],
    "tuples": [(10, "a", True), (2, "b", False), (2, "a", False)],
}
WRITERS = {"csv": None, "csv.gz": None, "xlsx": "openpyxl", "parquet": "pyarrow"}


def cycle(labels):
    rows = zip(labels, ["go"] * 3, labels[1:] + labels[:1], [1] * 3, [0.1, 1 / 3, -7], strict=True)
    return pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward"])


def written(frame, folder, suffix):
    if WRITERS[suffix]:
        pytest.importorskip(WRITERS[suffix])
    write = {"xlsx": frame.to_excel, "parquet": frame.to_parquet}.get(suffix, frame.to_csv)
    write(path := folder / f"table.{suffix}", index=False)
    return path


def assert_same(one, other):
    assert (one.state_names, one.action_names) == (other.state_names, other.action_names)
    assert one.fingerprint() == other.fingerprint()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "suffix"), [(k, s) for k in LABELS for s in WRITERS if (k, s) != ("tuples", "parquet")]
)
def test_a_file_reads_as_its_frame(kind, suffix, tmp_path):
    frame = cycle(LABELS[kind])
    path = written(frame, tmp_path, suffix)
    assert_same(tg.MDP.load(path, 0.9), tg.MDP.from_outcomes(frame, 0.9))
    for names in None, [*LABELS[kind][::-1], "spare"]:
        assert_same(*(tg.MDP.from_transitions(data, 0.9, state_names=names) for data in (path, frame)))


@pytest.mark.parametrize("form", ["{}", "{}.0"])
def test_numbers_beside_a_name_are_one_set_of_labels(form, tmp_path):
    rows = [f"{s},0,{form.format(s + 1) if s < 2 else 'end'},1,{10 * (s == 2)}" for s in range(3)]
    (path := tmp_path / "m.csv").write_text("\n".join(["state,action,next_state,probability,reward", *rows]))
    mdp = tg.MDP.load(path, 0.9)
    assert tg.planners.solve(mdp).start_value == pytest.approx(8.1)
    assert mdp.fingerprint() == tg.MDP.from_outcomes(pd.read_csv(path), 0.9).fingerprint()


@pytest.mark.parametrize("header", ["s,a,r,sp", "S;A;R;S'", "obs\taction\trew\tnew_obs", "s a r s2"])
def test_short_headers(header, tmp_path):
    separator = next(mark for mark in ",;\t " if mark in header)
    (tmp_path / "log.csv").write_text(f"{header}\n" + "0,0,1,1\n1,0,3,0\n".replace(",", separator))
    assert tg.MDP.from_transitions(tmp_path / "log.csv", 0.9).expected_reward.tolist() == [[1], [3]]


def test_a_short_name_gives_way_to_a_full_one():
    assert_same(
        *(tg.MDP.from_outcomes(cycle([0, 1, 2]).assign(**more), 0.9) for more in ({}, {"a": 1, "cost": 2}))
    )


def test_a_workbook_may_have_a_cover_sheet_and_a_title(tmp_path):
    pytest.importorskip("openpyxl")
    frame = cycle(["a", "b", "c"]).assign(reward=[1, "2,5", "x"])
    with pd.ExcelWriter(tmp_path / "m.xlsx") as book:
        pd.DataFrame({"about": ["a model"]}).to_excel(book, sheet_name="cover")
        frame.to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
    with pytest.raises(tg.ModelError, match="line 6: reward is 'x'"):
        tg.MDP.load(tmp_path / "m.xlsx", 0.9)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_a_damaged_file_or_a_missing_package_is_named(suffix, tmp_path, monkeypatch):
    path = written(cycle([0, 1, 2]), tmp_path, suffix)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, WRITERS[suffix], None)
        with pytest.raises(tg.ModelError, match=f"pip install {WRITERS[suffix]}"):
            tg.mdp.TransitionLog(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(tg.ModelError, match="cannot read it as"):
        tg.mdp.TransitionLog(path)


TRICKY = st.sampled_from(
    ["1", "1.0", "1.10", "1.1", "007", "7", "True", "(1, 2)", "'7", "'a", "=1", "NA", "1e+05"]
)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.lists(TRICKY | st.text("aA1 ,;\"'\n#-é", max_size=3), min_size=2, max_size=4, unique=True))
def test_text_names_come_back_or_are_refused(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "names.csv"
    mdp = tg.MDP.from_outcomes([(a, b, b, 1, 1) for a, b in itertools.pairwise(names)], 0.5)
    try:
        mdp.save(path)
    except tg.ModelError:
        assert any(not name[:1].isdigit() or name != name.strip() for name in names)
    else:
        assert_same(tg.MDP.load(path, 0.5), mdp)


def test_unused_states_and_actions_come_back(tmp_path):
    P = np.zeros((3, 2, 3))
    P[0, 0, 0] = 1
    mdp = tg.MDP.from_arrays(P, np.ones((3, 2)), 0.5)
    mdp.save(tmp_path / "m.csv")
    assert_same(tg.MDP.load(tmp_path / "m.csv", 0.5), mdp)


@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_costs_are_negated_and_saved_as_costs(suffix, tmp_path):
    mdp = tg.MDP.from_outcomes(cycle([0, 1, 2]).rename(columns={"reward": "Cost"}), 0.9)
    mdp.save(tmp_path / f"m.{suffix}")
    for model in mdp, tg.MDP.load(tmp_path / f"m.{suffix}", 0.9):
        assert (model.costs, model.expected_reward[2, 0]) == (True, 7)


@pytest.mark.parametrize("method", ["mle", "mean"])
@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_a_fitted_model_keeps_its_log(suffix, method, tmp_path):
    rows = [("b", "x", 1, "a", 0), ("a", "y", 2, "end", 1), ("a", "y", 0, "end", 1), ("b", "x", 1, "c", 0)]
    mdp = tg.mdp.TransitionLog(rows * 3 if method == "mle" else rows).fit(0.9, method=method)
    mdp.save(tmp_path / f"m.{suffix}")
    again = tg.MDP.load(tmp_path / f"m.{suffix}", 0.9)
    np.testing.assert_equal(tuple(again.outcomes), tuple(mdp.outcomes))
    np.testing.assert_equal(tuple(again.log.counts), tuple(mdp.log.counts))
    np.testing.assert_equal((again.start, again.log.start_counts), (mdp.start, mdp.log.start_counts))
    assert again.log.describe_untried() == mdp.log.describe_untried()
