import os
import subprocess
import sys

import gymnasium as gym
import pytest

import tabgym as tg
from tabgym.agents.core import policies
from tabgym.agents.core.driving import loops
from tabgym.bounds import confidence, sweeps
from tabgym.runs.execution.warm_up import BOUNDS, METRICS, warm_up
from tabgym.runs.scoring import truth

HELPED = """
import pathlib, time
from tabgym.support.jit import kernel
from tabgym.support.jit.ahead import compiling_ahead

with compiling_ahead("helper", ["idle"]):
    pass
with compiling_ahead("helper", ["compiling"]):
    kernel(lambda: 1)()
    while not pathlib.Path("compiling").exists():
        time.sleep(0.01)
assert not pathlib.Path("idle").exists()
"""


@pytest.mark.slow
def test_a_helper_starts_only_when_something_compiles_and_ends_with_the_block(tmp_path):
    (tmp_path / "helper.py").write_text("import sys, time\nopen(sys.argv[1], 'w').close()\ntime.sleep(100)\n")
    (tmp_path / "main.py").write_text(HELPED)
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "main.py"], cwd=tmp_path, env=environment, check=True, timeout=60)


def test_an_agents_warm_up_compiles_the_loop_that_a_run_has():
    agent = tg.agents.QLearning(gym.make("tabgym/RiverSwim-v0")).learn(1)
    loop = agent.driver.prepared(agent).run.func
    compiled, before = list(loop.signatures), loops.table_loop.cache_info()
    warm_up("QLearning:2")
    after = loops.table_loop.cache_info()
    assert (loop.signatures, after.hits, after.misses) == (compiled, before.hits + 1, before.misses)


def test_the_warm_up_compiles_for_the_types_that_a_run_has():
    kernels = confidence._fill, sweeps._iterate, truth._distances, policies._argmax_of_rows
    tg.run(tg.agents.QLearning, "FrozenLake-v1", 100, points=1)
    compiled = [len(kernel.signatures) for kernel in kernels]
    warm_up(BOUNDS)
    warm_up(METRICS)
    assert [len(kernel.signatures) for kernel in kernels] == compiled
