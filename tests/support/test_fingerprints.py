import collections
import copy
import dataclasses
import functools
import os
import subprocess
import sys
import threading

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from tabgym.agents.control import expected_sarsa, q_learning
from tabgym.support import jit, streams
from tabgym.support.fingerprints import Fingerprint, fingerprint

DATA = st.recursive(
    st.none() | st.integers(-2, 2) | st.text("ab", max_size=2),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.integers(0, 2), inner),
    max_leaves=5,
)


def defined(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["it"]


@given(DATA, DATA)
def test_data_has_one_fingerprint_exactly_if_it_is_the_same(one, other):
    assert fingerprint(one) == fingerprint(copy.deepcopy(one))
    assert (fingerprint(one) == fingerprint(other)) == (repr(one) == repr(other))


@dataclasses.dataclass(slots=True)
class Settings:
    pay: float


@pytest.mark.parametrize(
    "make",
    [
        lambda x: {0: 0, 1: x}.get,
        lambda x: [x].__getitem__,
        lambda x: x.__mul__,
        lambda x: functools.partial(np.add, x),
        lambda x: lambda: x,
        lambda x: functools.cache(lambda: x),
        lambda x: functools.wraps(np.sum)(lambda: x),
        lambda x: q_learning.update if x == 1 else expected_sarsa.update,
        lambda x: np.sum if x == 1 else np.ma.sum,
        lambda x: np.vectorize(lambda: x),
        lambda x: collections.defaultdict(int, a=x),
        lambda x: collections.deque([x]),
        lambda x: np.full(2000, x),
        lambda x: np.array([x, None]),
        lambda x: scipy.sparse.eye_array(3) * x,
        lambda x: pd.DataFrame({x: [1]}),
        lambda x: [[[[[[[[Settings(x)]]]]]]]],
        lambda x: np.random.default_rng(x),
        lambda x: gym.wrappers.ClipReward(gym.make("FrozenLake-v1"), 0, x),
        lambda x: defined(f"class Base:\n  pay = {x}\nclass it(Base): pass"),
        lambda x: defined(f"class it:\n  @property\n  def pay(self): return {x}"),
        lambda x: defined(f"def helper(): return {x}\ndef it(): return [helper() for _ in 'a']"),
        lambda x: defined(f"def it(pay={x}): return pay"),
    ],
)
def test_whatever_holds_a_number_changes_with_it(make):
    first = Fingerprint(make(1))
    assert first.complete
    assert first.digest == fingerprint(make(1)) != fingerprint(make(100))


def test_tabgym_s_own_kernels_count_with_their_callees_and_intrinsics():
    assert {jit.multiply_high, streams.bits} <= set(Fingerprint(streams.below).reached)


def test_comments_and_docstrings_do_not_count():
    bare = "class it:\n  def f(self):\n    if self: return 1\n"
    explained = (
        "class it:\n  'A class.'\n  def f(self):\n    'A method.'\n    # why\n\n    if self: return 1\n"
    )
    assert fingerprint(defined(bare)) == fingerprint(defined(explained))


@pytest.mark.parametrize(
    "hold", [str, lambda path: path, lambda path: defined(f"def it(): return open({str(path)!r})")]
)
def test_a_file_that_is_named_counts_with_its_content(hold, tmp_path):
    def with_content(text):
        (tmp_path / "pay.txt").write_text(text)
        return fingerprint(hold(tmp_path / "pay.txt"))

    assert with_content("1") != with_content("2")
    assert with_content("1") == with_content("1")


def test_what_cannot_be_read_is_reported():
    assert not Fingerprint({"lock": threading.Lock()}).complete


def test_a_circular_reference_ends():
    loop = [1]
    loop.append(loop)
    assert Fingerprint(loop).complete


@pytest.mark.slow
def test_another_process_agrees():
    script = "import gymnasium as gym; from tabgym.support.fingerprints import fingerprint as f\n"
    script += "print(f([gym.make('Taxi-v4'), {'a', 'b', 'c'}, lambda x: x in {'a', 'b', 'c'}]))"
    digests = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(digests) == 1


@pytest.mark.slow
def test_a_kernel_s_options_have_one_fingerprint_in_whatever_order_a_set_lists_them():
    script = "from tabgym.support import fingerprints, jit\n"
    script += "options = {'reassoc', 'contract', 'nnan', 'nsz'}\n"
    script += "print(fingerprints.fingerprint(jit.kernel(fastmath=options)(lambda x: x)))"
    digests = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "123"
    }
    assert len(digests) == 1
