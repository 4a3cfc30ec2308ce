"""Tiny jobs in other processes, which compile what a run will need last while the first compiles the rest."""

import contextlib
import sys
from collections.abc import Iterator, Sequence

import numpy as np

import tabgym as tg

BOUNDS, METRICS = "bounds", "metrics"

_tried: list[bool] = []


@contextlib.contextmanager
def warming_up(jobs: Sequence[str] = (BOUNDS, METRICS)) -> Iterator[None]:
    """If the block has to compile, share out `jobs` among the other cores. A process does this once.

    A job is `BOUNDS`, `METRICS`, or a name in `tg.agents` with a number of actions, as in "SARSA:4".
    """
    import joblib

    from tabgym.support.jit.ahead import compiling_ahead

    # A helper without a core of its own gains nothing.
    count = 0 if _tried else min(joblib.cpu_count() - 1, len(jobs))
    _tried[:] = [True]
    with contextlib.ExitStack() as helpers:
        for i in range(count):
            helpers.enter_context(compiling_ahead(__name__, jobs[i::count]))
        yield


def warm_up(job: str) -> None:
    """Do a job of `warming_up`. Kernels are compiled for any number of states, and a loop for one number of actions."""
    if job == BOUNDS:
        reward, times = np.zeros(1), np.ones(1, np.int64)
        counts = tg.mdp.Counts(np.arange(2), np.zeros(1, np.int64), reward, reward, np.ones(1, bool), times)
        _ = tg.bounds.certify(counts, np.ones((1, 1), bool), gamma=0.5, reward_range=(0, 1)).error_bound
    elif job == METRICS:
        from tabgym.runs.scoring.metrics import Checkpoint
        from tabgym.runs.scoring.policy_values import StartValues

        agent = tg.agents.QLearning(env := _tiny_env(2), seed=0)
        StartValues(env.mdp, 1.0)(np.zeros((1, 2), np.int64))
        now = Checkpoint([agent])
        _ = agent.driver, now.visits, now.policies, agent.counts()
    else:
        name, _, actions = job.partition(":")
        getattr(tg.agents, name)(_tiny_env(int(actions)), seed=0).learn(100 * int(actions))


def _tiny_env(n_actions: int) -> "tg.envs.GenerativeEnv":
    outcomes = [(s, a, to, 0.5, to) for s in range(2) for a in range(n_actions) for to in range(2)]
    return tg.envs.GenerativeEnv(tg.MDP.from_outcomes(outcomes, gamma=0.5))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        warm_up(argument)
