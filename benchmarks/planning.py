"""`solve` against the fastest other planners, at a true error of at most 1e-6.

    python benchmarks/planning.py               the six standard workloads
    python benchmarks/planning.py variants      other sizes, discounts and numberings
    python benchmarks/planning.py grids         grids that are small or have no slip
    python benchmarks/planning.py evaluation    `evaluate` against SciPy; names after it select models
    python benchmarks/planning.py cores         a Garnet of a million states, on two cores against one (Linux)
    python benchmarks/planning.py scale         building and solving a Garnet of a million states

Models are built outside the clock on both sides, and no solve reuses the work of an earlier one.
"""

import multiprocessing
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import scipy.sparse as sp
from planning_peers import TOLERANCE, quantecon_mpi, storm
from planning_workloads import dense, garnet, grid, queue, shuffled, taxi
from scipy.sparse.linalg import bicgstab, spsolve
from slow_mixing import cost_grid, three_queues
from timing import best_time, report

import tabgym as tg
from tabgym import planners, problems

PEERS = {
    "QuantEcon MPI": quantecon_mpi,
    "Storm VI": lambda *workload: storm(*workload, "vi"),
    "Storm PI": lambda *workload: storm(*workload, "pi"),
}

# Each workload lists the peers that come anywhere near the fastest on it.
STANDARD = {
    "garnet": (garnet, ["QuantEcon MPI"]),
    "dense": (dense, ["QuantEcon MPI"]),
    "taxi": (taxi, list(PEERS)),
    "grid": (grid, ["Storm VI"]),
    "grid, shuffled": (lambda: shuffled(grid()), ["Storm VI"]),
    "queue": (queue, ["Storm PI"]),
}
VARIANTS = {
    "garnet, 2,000 states": (lambda: garnet(2000, seed=1), ["QuantEcon MPI"]),
    "garnet, 30,000 x 10, gamma 0.9": (lambda: garnet(30_000, 10, 3, 0.9, seed=2), ["QuantEcon MPI"]),
    "garnet, branching 20, gamma 0.999": (lambda: garnet(20_000, 4, 20, 0.999), ["QuantEcon MPI"]),
    "dense, 300 x 20, gamma 0.95": (lambda: dense(300, 20, 0.95, seed=1), ["QuantEcon MPI"]),
    "dense, 2,000 x 4, gamma 0.999": (lambda: dense(2000, 4, 0.999, seed=2), ["QuantEcon MPI"]),
    "taxi, shuffled, gamma 0.9": (lambda: shuffled(taxi(0.9)), list(PEERS)),
    "grid, side 50, gamma 0.95": (lambda: grid(50, gamma=0.95), list(PEERS)),
    "grid, side 200, goal first, gamma 0.99": (lambda: grid(200, gamma=0.99, goal=0), ["Storm VI"]),
    "grid, side 200, goal in the middle": (lambda: grid(200, goal=20_100), ["Storm VI"]),
    "grid, side 150, slip 0.25": (lambda: grid(150, slip=0.25), ["Storm VI"]),
    "grid, side 200, no slip": (lambda: grid(200, slip=0), ["Storm VI"]),
    "queue, shuffled": (lambda: shuffled(queue()), ["Storm PI"]),
    "queue, 2,000 states, gamma 0.99": (lambda: queue(2000, gamma=0.99), list(PEERS)),
    "queue, 100,000 states, gamma 0.9999": (lambda: queue(100_000, gamma=0.9999), ["Storm PI"]),
}

GRIDS = {
    "grid, side 200, no slip": (lambda: grid(200, slip=0), ["Storm VI"]),
    "grid, side 400, no slip": (lambda: grid(400, slip=0), ["Storm VI"]),
    "grid, side 200, no slip, gamma 0.9": (lambda: grid(200, slip=0, gamma=0.9), ["Storm VI"]),
    "grid, side 50, no slip, gamma 0.95": (lambda: grid(50, slip=0, gamma=0.95), ["Storm VI"]),
    "grid, side 50, gamma 0.95": (lambda: grid(50, gamma=0.95), ["Storm VI"]),
    "grid, side 50, gamma 0.999": (lambda: grid(50), ["Storm VI"]),
    "grid, side 20, no slip, gamma 0.99": (lambda: grid(20, slip=0, gamma=0.99), ["Storm VI"]),
    "grid, side 20, gamma 0.99": (lambda: grid(20, gamma=0.99), ["Storm VI"]),
}


def compare(name, build, peer_names):
    P, R, gamma = build()
    mdp = tg.MDP.from_arrays(P, R, gamma)
    ours, solution = best_time(lambda: planners.solve(mdp, TOLERANCE), repeats=5)
    backed_up = (R + gamma * (P @ solution.v).reshape(R.shape)).max(1)
    assert np.abs(backed_up - solution.v).max() / (1 - gamma) <= TOLERANCE, "SciPy does not confirm the bound"
    timed = {peer: best_time(PEERS[peer](P, R, gamma), repeats=5) for peer in peer_names}
    peer = min(timed, key=lambda peer: timed[peer][0])
    theirs, result = timed[peer]
    v = result if isinstance(result, np.ndarray) else [result.get_value(s) for s in range(len(R))]
    np.testing.assert_allclose(v, solution.v, rtol=0, atol=10 * TOLERANCE)
    report(name, ours, peer, theirs)


def by_sweeps(P, r, residual):
    v = np.zeros(len(r))
    while True:
        before, v = v, r + P @ v
        if np.abs(v - before).max() <= residual:
            return v


def by_bicgstab(P, r, residual):
    return bicgstab(sp.eye_array(len(r), format="csr") - P, r, rtol=0, atol=residual, maxiter=1000)[0]


def by_spsolve(P, r, _):
    return spsolve(sp.eye_array(len(r), format="csr") - P, r)


def peer_time(peer, P, r, truth):
    """The time at the loosest power of ten that makes the answer accurate, which only hindsight can choose.

    Values of over 1,000 need only nine digits, since SuperLU loses the others.
    """
    for residual in 10.0 ** np.arange(-5, -10, -1):
        if np.abs(peer(P, r, residual) - truth).max() <= max(TOLERANCE, 1e-9 * np.abs(truth).max()):
            return best_time(partial(peer, P, r, residual), repeats=2)[0]
    return np.inf


# spsolve takes many seconds on the queues, and at gamma = 1 a residual says nothing about the error.
EVALUATED = {
    "grid100": (lambda: cost_grid(100, 0.99), [by_sweeps, by_bicgstab, by_spsolve]),
    "grid350": (lambda: cost_grid(350, 0.99), [by_sweeps, by_bicgstab, by_spsolve]),
    "queues": (three_queues, [by_sweeps, by_bicgstab]),
    "undiscounted": (lambda: cost_grid(100, 1), [by_spsolve]),
}


def evaluation(name):
    """SciPy is handed the policy's matrix, and proves no bound."""
    build, peers = EVALUATED[name]
    mdp = build()
    offsets, to, probability, _, ended = mdp.outcomes
    moves = sp.csr_array((mdp.gamma * probability * ~ended, to, offsets), (mdp.available.size, mdp.n_states))
    learned = tg.agents.QLearning(tg.envs.EpisodicEnv(mdp), seed=0).learn(200_000).policy
    for kind, policy in {"learned": learned, "uniform": None, "optimal": planners.solve(mdp).policy}.items():
        shares = (
            np.full(mdp.available.shape, 1 / mdp.n_actions)
            if policy is None
            else np.eye(mdp.n_actions)[policy]
        )
        pairs = np.flatnonzero(shares)
        mixing = sp.csr_array((shares.take(pairs), (pairs // mdp.n_actions, pairs)), moves.shape[::-1])
        chain = mixing @ moves, mixing @ mdp.expected_reward.ravel()
        ours, solution = best_time(partial(planners.evaluate, mdp, policy, TOLERANCE))
        truth = planners.evaluate(mdp, policy, TOLERANCE / 20).v
        timed = {peer.__name__.removeprefix("by_"): peer_time(peer, *chain, truth) for peer in peers}
        peer = min(timed, key=timed.get)
        report(f"{name}, {kind}: {solution.method}", ours, peer, timed[peer])


def build_and_solve(n_states):
    """Seconds, and the peak memory of the process in GB."""
    planners.solve(problems.garnet(5000, n_actions=4, branching=5, gamma=0.99))
    started = time.perf_counter()
    planners.solve(problems.garnet(n_states, n_actions=4, branching=5, gamma=0.99))
    seconds = time.perf_counter() - started
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6
    )


def scale():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        (small, _), (large, memory) = fresh.map(build_and_solve, [100_000, 1_000_000])
    print(f"Garnet, built and solved: 100,000 states {small:.2f} s, 1,000,000 states {large:.2f} s")
    print(f"ratio {large / small:.1f}, peak memory {memory:.2f} GB")


def cores():
    mdp, allowed = (
        problems.garnet(1_000_000, n_actions=4, branching=5, gamma=0.99),
        sorted(os.sched_getaffinity(0)),
    )
    timed = []
    for count in 1, 2:
        os.sched_setaffinity(0, allowed[:count])
        timed.append(best_time(lambda: planners.solve(mdp)))
    (one, alone), (two, shared) = timed
    assert np.array_equal(alone.q, shared.q)
    assert np.array_equal(alone.policy, shared.policy)
    report("garnet, 1,000,000 states, two cores", two, "one core, same answer", one)


if __name__ == "__main__":
    job = sys.argv[1] if sys.argv[1:] else "standard"
    if job in ("scale", "cores"):
        scale() if job == "scale" else cores()
    elif job == "evaluation":
        for name in sys.argv[2:] or EVALUATED:
            evaluation(name)
    else:
        for name, (build, peer_names) in {"standard": STANDARD, "variants": VARIANTS, "grids": GRIDS}[
            job
        ].items():
            compare(name, build, peer_names)
