"""Policy iteration and the wavefront in turn, on doubling budgets, each continuing from the other's values."""

from itertools import islice

import numpy as np

from tabgym.planners.auto.improvement import improve_policies
from tabgym.planners.auto.sources import Sources, find_sources
from tabgym.planners.auto.wavefront import Wavefront, patience
from tabgym.planners.core.search import Search
from tabgym.planners.core.table import chain_of
from tabgym.planners.core.thresholds import EVALUATION_REDUCTION, FIRST_ROUNDS
from tabgym.planners.linalg.chains import ChainSolver
from tabgym.planners.linalg.elimination import band_width


def wavefront_first(search: Search, sources: Sources) -> None:
    """Give the wavefront the time that policy iteration would take, and alternate if that is not enough."""
    table = search.table
    wave = Wavefront(table, sources.floor, sources.highest)
    least = patience(table, 0)
    if _advance(search, wave, least):
        return
    more = patience(table, band_width(chain_of(table, search.policy))) - least
    if not (more and _advance(search, wave, more)):
        alternate(search, wave)


def alternate(search: Search, wave: Wavefront | None = None) -> None:
    """Begin with policy iteration, which is usually enough."""
    table, solver, rounds = search.table, ChainSolver(relaxing=False), FIRST_ROUNDS
    while True:
        before = solver.work
        if sum(1 for _ in islice(improve_policies(search, solver, EVALUATION_REDUCTION), rounds)) < rounds:
            return
        if wave is None:
            best_reward = np.maximum.reduceat(table.reward, table.pairs[:-1].view(np.int64))
            sources = find_sources(table, best_reward)
            wave = Wavefront(table, sources.floor, sources.highest)
        wave.lift(search.v + min(search.low, 0) / (1 - table.gamma))
        if _advance(search, wave, max(patience(table, 0), int(solver.work - before) // 2)):
            return
        rounds *= 2


def _advance(search: Search, wave: Wavefront, work: int) -> bool:
    """Let the wave do some work, and return whether the search has met its goal."""
    sweeps = wave.sweeps
    is_first = not search.iterations
    wave.advance(search.target, 2 * search.rounding, work)
    search.count(wave.name, wave.sweeps - sweeps)
    search.v = wave.values() if is_first else np.maximum(wave.values(), search.v)
    return search.sweep()
