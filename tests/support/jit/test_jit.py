import math
import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from scipy import stats

import tabgym as tg
from tabgym.support.fingerprints import fingerprint
from tabgym.support.jit import kernel
from tabgym.support.streams import below, bits, new_stream, uniform

CALLER = """
import callee
from tabgym.support.jit import kernel

@kernel
def outer():
    return callee.inner() + 1

print(outer(), len(outer.stats.cache_hits))
"""
CALLEE = "from tabgym.support.jit import inline\nVALUE = {}\n@inline\ndef inner():\n    return VALUE\n"


@pytest.mark.slow
def test_the_cache_follows_a_constant_in_another_file_and_survives_a_bad_folder(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)

    def output(value, cache):
        (tmp_path / "callee.py").write_text(CALLEE.format(value))
        env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / cache)}
        command = [sys.executable, "-B", tmp_path / "caller.py"]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout.strip()

    assert [output(1, "cache"), output(1, "cache"), output(2, "cache")] == ["2 0", "2 1", "3 0"]
    assert output(2, "caller.py") == "3 0"


def test_the_stream_is_splitmix64():
    assert bits(np.zeros(1, np.uint64)) == 0xE220A8397B1DCDAF


def test_draws_are_uniform():
    stream = new_stream(0)
    assert stats.kstest([uniform(stream) for _ in range(5000)], "uniform").pvalue > 0.001
    counts = np.bincount([below(stream, 7) for _ in range(7000)])
    assert counts == pytest.approx([1000] * 7, abs=120)


def test_the_cache_follows_a_lazily_exported_callee(monkeypatch):
    def rule(q):
        return tg.agents.best_value(q, 0)

    monkeypatch.setattr(tg.agents, "best_value", tg.agents.best_value)
    before = fingerprint(rule)
    del tg.agents.best_value  # as it is until its first use
    assert fingerprint(rule) == before
    tg.agents.best_value = uniform
    assert fingerprint(rule) != before


double = numba.vectorize(lambda x: 2 * x)


def through_a_ufunc(x):
    return double(x)


def through_libraries(x):
    return np.abs(math.sqrt(x))


@pytest.mark.parametrize(("function", "hits"), [(through_a_ufunc, 0), (through_libraries, 1)])
def test_only_code_that_a_fingerprint_vouches_for_is_cached(function, hits, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    first, second = kernel(function), kernel(function)
    assert first(4.0) == second(4.0)
    assert len(second.stats.cache_hits) == hits


@pytest.mark.parametrize("files", ["*.nbc", "*.nbi"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_cache_is_rebuilt(files, kept, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    kernel(through_libraries)(4.0)
    (file,) = tmp_path.rglob(files)
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    rebuilt, loaded = kernel(through_libraries), kernel(through_libraries)
    assert (rebuilt(4.0), loaded(4.0)) == (2, 2)
    assert (len(rebuilt.stats.cache_hits), len(loaded.stats.cache_hits)) == (0, 1)


def test_a_cache_entry_that_still_unpickles_is_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    kernel(through_libraries)(4.0)
    (file,) = tmp_path.rglob("*.nbc")
    data = file.read_bytes()
    file.write_bytes(data[:900] + bytes(1000) + data[1900:])
    rebuilt = kernel(through_libraries)
    assert (rebuilt(4.0), len(rebuilt.stats.cache_hits)) == (2, 0)


def test_an_entry_that_has_lost_its_checksum_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    kernel(through_libraries)(4.0)
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(file.read_bytes().rpartition(b"\ncrc32 ")[0])
    rebuilt = kernel(through_libraries)
    assert rebuilt(4.0) == 2
    assert not rebuilt.stats.cache_hits


def test_a_disabled_compiler_is_named(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    with pytest.raises(RuntimeError, match="unset NUMBA_DISABLE_JIT"):
        kernel(through_libraries)(4.0)


@pytest.mark.slow
def test_a_global_changed_after_compiling_cannot_poison_the_cache(tmp_path):
    script = """
import sys
from tabgym.support.jit import inline, kernel
VALUE = int(sys.argv[1])
inner = inline(lambda: VALUE)
kernel(lambda: inner())()
VALUE = 2
print(kernel(lambda: inner() + 0)())
"""
    env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert [
        subprocess.check_output([sys.executable, "-c", script, first], env=env).strip() for first in "12"
    ] == [b"1", b"2"]


@tg.agents.inline
def noisy_callee(x):
    print(x)
    if x < 0:
        raise ValueError("negative", x)
    return np.full(2, x).sum()


def test_a_callee_can_print_allocate_and_raise(capsys):
    caller = kernel(lambda x: noisy_callee(x) + 1)
    assert (caller(3), capsys.readouterr().out) == (7, "3\n")
    with pytest.raises(ValueError, match="negative"):
        caller(-1)
