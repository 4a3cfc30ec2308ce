"""The code that is compiled around a rule.

A *context* is all that a loop needs of one agent: (tables, schedules, episodes, random stream, view of the env).
The tables come in as a plain tuple and get their class back inside, since a class from a script cannot be part of a
cached signature. Each agent has a row of `progress`: the loop reads there how many steps are wanted, and writes how
many are done.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tabgym.agents.core.driving import env_views
from tabgym.agents.core.driving.env_views import index
from tabgym.agents.core.driving.episodes import LENGTH, RETURN, Episodes, close_episode
from tabgym.agents.core.rule import Rule
from tabgym.agents.core.schedules import tick
from tabgym.envs.dynamics import STATE
from tabgym.support.fingerprints import fingerprint
from tabgym.support.jit import borrow, inline, kernel
from tabgym.support.jit.relocation import relocate

RUNNING, PAUSED, RECORD_FULL, BAD_ACTION, BAD_RESULT = 0, 1, 2, 4, 8
"""The flags of a status."""
WANTED, DONE, STATUS, ACTION, OUTCOME = range(5)
"""The columns of `progress`."""
NOT_DRAWN = -1


def new_progress(steps: Any) -> Any:
    """A table of progress, with one row per entry of `steps`."""
    progress = np.zeros((len(steps), 5), np.int64)
    progress[:, WANTED], progress[:, OUTCOME] = steps, NOT_DRAWN
    return progress


@functools.cache
def table_loop(rule: Rule, tables_type: Any, width: int, large: bool) -> Callable[..., None]:
    """`loop(context, model, turns, addresses, progress)` runs agents on one model, `len(turns)` of them in turn.

    A step is one chain of dependent instructions, so the processor has room for other agents' beside it. On a
    `large` model, where steps wait for memory, the agents take turns at each stage of a step, and prefetch what
    their next stage will read.

    `context` is one agent's, and `addresses` has a row for each. `turns` is room to work in. A `width` other than 0
    promises that the table `q` has so many columns, which lets loops over them unroll.
    """
    act, update = rule
    columns = _columns_of_q if width else _no_columns
    draw = env_views.prefetch_draw if large else env_views.draw_outcome
    finish_draws = _finish_draws if large else _no_draws

    def run(context: Any, model: Any, turns: Any, addresses: Any, progress: Any) -> None:
        like, model, turns, addresses, progress = borrow((context, model, turns, addresses, progress))
        if width and not columns(tables_type(*like[0])) == model.n_actions == width:
            return
        count = _next_in_turn(progress, turns)
        while count:
            stopped = False
            for turn in range(count):
                own = progress[index(turns[turn])]
                fields, rates, episodes, rng, place = relocate(like, addresses[index(turns[turn])])
                t, state = tables_type(*fields), index(place.env_state[STATE])
                if own[OUTCOME] != NOT_DRAWN:
                    s2, reward, terminated = env_views.take(model, place, np.uint64(own[OUTCOME]))
                    truncated = episodes.recent[0, LENGTH] + 1 >= model.time_limit
                    paused = update(t, state, index(own[ACTION]), reward, s2, terminated, truncated, rng)
                    status = count_step(rates, episodes, reward, s2, terminated, truncated, bool(paused))
                    state = env_views.restart(model, place, s2) if terminated or truncated else s2
                    place.env_state[STATE] = state
                    own[DONE] += 1
                else:
                    status = RUNNING
                if status == RUNNING and own[DONE] < own[WANTED]:
                    action = own[ACTION] = act(t, state, rng)
                    if env_views.is_available(model, state, action):
                        own[OUTCOME] = draw(model, place, state, action)
                        continue
                    status = BAD_ACTION
                own[STATUS], stopped = status, True
                env_views.update_env(place, episodes.recent[0, LENGTH])
            finish_draws(like, model, turns[:count], addresses, progress)
            if stopped:
                count = _next_in_turn(progress, turns)

    return _compile(run)


@inline
def _next_in_turn(progress: Any, turns: Any) -> int:
    """Fill `turns` with the first rows that have steps left, and return their number."""
    count = 0
    for row in range(len(progress)):
        if progress[row, DONE] < progress[row, WANTED] and progress[row, STATUS] == RUNNING:
            turns[count] = row
            count += 1
            if count == len(turns):
                break
    return count


@inline
def _finish_draws(like: Any, model: Any, turns: Any, addresses: Any, progress: Any) -> None:
    for row in turns:
        own = progress[index(row)]
        if own[DONE] < own[WANTED] and own[STATUS] == RUNNING:
            place = relocate(like, addresses[index(row)])[4]
            outcome = env_views.draw_outcome(model, place, index(place.env_state[STATE]), own[ACTION])
            env_views.prefetch_arrival(model, place, own[OUTCOME], outcome, len(turns) == 1)
            own[OUTCOME] = outcome


@inline
def _no_draws(like: Any, model: Any, turns: Any, addresses: Any, progress: Any) -> None:
    pass


@functools.cache
def simulator_loop(rule: Rule, tables_type: Any, simulator: Any) -> Callable[..., None]:
    """`loop(context, generator, progress)` runs one agent on a compiled simulator.

    All its progress is in arrays at each step, so that nothing is lost if the simulator raises.
    """
    act, update = rule

    def run(context: Any, generator: Any, progress: Any) -> None:
        fields, rates, episodes, rng, env = borrow(context)
        t = tables_type(*fields)
        state = index(env.state[0])
        for step in range(progress[WANTED]):
            action = progress[ACTION] = act(t, state, rng)
            if not (0 <= action < env.available.shape[1] and env.available[state, action]):
                progress[STATUS] = BAD_ACTION
                return
            progress[STATUS] = BAD_RESULT
            to, paid, ended = simulator(state, index(action), generator)
            if not env_views.is_transition(env, to, paid, ended):
                env.bad_result[0], env.bad_result[1], env.bad_result[2] = to, paid, ended
                return
            s2 = index(to)
            reward = np.float64(paid)
            terminated = ended != 0 or env.terminal[s2]
            if terminated and not env.resets:
                s2, terminated = env_views.start_at(env, generator.random()), False
            env_views.hold(env, step, state, action, s2, reward, terminated)
            truncated = episodes.recent[0, LENGTH] + 1 >= env.time_limit
            paused = update(t, state, index(action), reward, s2, terminated, truncated, rng)
            progress[STATUS] = count_step(rates, episodes, reward, s2, terminated, truncated, bool(paused))
            progress[DONE] = step + 1
            restarts = env.resets and (terminated or truncated)
            state = env.state[0] = env_views.start_at(env, generator.random()) if restarts else s2
            if progress[STATUS] != RUNNING:
                return

    return _compile(run)


@functools.cache
def single_steps(rule: Rule, tables_type: Any) -> tuple[Callable[..., int], Callable[..., int]]:
    """`act`, and `update` followed by `count_step`, for calls from Python."""
    act, update = rule

    def act_once(fields: Any, rng: Any, state: int) -> Any:
        return act(tables_type(*borrow(fields)), state, borrow(rng))

    def update_once(
        context: Any, s: int, a: int, r: float, s2: int, terminated: bool, truncated: bool
    ) -> int:
        fields, rates, episodes, rng = borrow(context)
        paused = update(tables_type(*fields), s, a, r, s2, terminated, truncated, rng)
        return count_step(rates, episodes, r, s2, terminated, truncated, bool(paused))

    return _compile(act_once), _compile(update_once)


@inline
def count_step(
    rates: Any,
    episodes: Episodes,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
    paused: bool,
) -> int:
    """Advance the schedules and the episode under way, after an update. Returns a status."""
    episodes.recent[0, RETURN] += reward
    episodes.recent[0, LENGTH] += 1
    for rate in rates:
        tick(rate, terminated or truncated)
    if terminated or truncated:
        return PAUSED * paused | RECORD_FULL * close_episode(episodes, next_state, terminated)
    return PAUSED * paused


@inline
def _columns_of_q(t: Any) -> Any:
    return t.q.shape[1]


@inline
def _no_columns(t: Any) -> int:
    return 0


def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    # Symbols are named after the function, and two rules' cached loops must not share one.
    function.__qualname__ = f"{function.__name__}_{fingerprint(function)}"
    return kernel(function)
