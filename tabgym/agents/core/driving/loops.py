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
from tabgym.support.jit.relocation import relocate, with_widths

RUNNING, PAUSED, RECORD_FULL, BAD_ACTION, BAD_RESULT = 0, 1, 2, 4, 8
"""The flags of a status."""
IN_TURN, IN_TURN_IF_LARGE = 4, 16
"""How many agents take their steps in turn."""
WANTED, DONE, STATUS, CURRENT, ACTION, OUTCOME = COLUMNS = range(6)
"""The columns of `progress`. The last three hold the step under way: its state, its action and its outcome."""


def new_progress(steps: Any) -> Any:
    """A table of progress, with one row per entry of `steps`."""
    progress = np.zeros((len(steps), len(COLUMNS)), np.int64)
    progress[:, WANTED] = steps
    return progress


@functools.cache
def table_loop(rule: Rule, tables_type: Any, widths: tuple[int, ...], large: bool) -> Callable[..., None]:
    """`loop(context, model, addresses, progress)` runs agents on one model, several of them in turn.

    A step is one chain of dependent instructions, so the processor has room for other agents' beside it. The agents
    take turns at each stage of a step. On a `large` model, where steps wait for memory, they prefetch what their
    next stage will read.

    `context` is one agent's, and `addresses` has a row for each. `widths` is `short_rows((context, model))`.
    """
    act, update = rule
    draw = env_views.prefetch_draw if large else env_views.draw_outcome
    finish_draws = _finish_draws if large else _no_draws
    in_turn = IN_TURN_IF_LARGE if large else IN_TURN

    def run(context: Any, model: Any, addresses: Any, progress: Any) -> None:
        like, model = with_widths(borrow((context, model)), widths)
        addresses, progress = borrow((addresses, progress))
        while True:
            first, end, rounds = _next_in_turn(progress, in_turn)
            if not rounds:
                return
            for row in range(first, end):
                progress[row, CURRENT] = relocate(like, addresses[row])[4].env_state[STATE]
            last = end
            done = 0
            while done < rounds:
                done += 1
                for row in range(first, end):
                    own = progress[row]
                    fields, _, _, rng, place = relocate(like, addresses[row])
                    state = index(own[CURRENT])
                    action = own[ACTION] = act(tables_type(*fields), state, rng)
                    if not env_views.is_available(model, state, action):
                        own[STATUS] = BAD_ACTION
                        last, rounds = row, done
                        break
                    own[OUTCOME] = draw(model, place, state, action)
                finish_draws(like, model, addresses, progress, first, last)
                for row in range(first, last):
                    own = progress[row]
                    fields, rates, episodes, rng, place = relocate(like, addresses[row])
                    t, state = tables_type(*fields), index(own[CURRENT])
                    s2, reward, terminated = env_views.take(model, place, np.uint64(own[OUTCOME]))
                    truncated = episodes.recent[0, LENGTH] + 1 >= model.time_limit
                    paused = update(t, state, index(own[ACTION]), reward, s2, terminated, truncated, rng)
                    status = count_step(rates, episodes, reward, s2, terminated, truncated, bool(paused))
                    own[CURRENT] = env_views.restart(model, place, s2) if terminated or truncated else s2
                    if status != RUNNING:
                        own[STATUS], rounds = status, done
            for row in range(first, end):
                # From a bad action on, the agents have missed the last round.
                progress[row, DONE] += done - (row >= last)
                _, _, episodes, _, place = relocate(like, addresses[row])
                env_views.update_env(place, progress[row, CURRENT], episodes.recent[0, LENGTH])

    return _compile(run)


@inline
def _next_in_turn(progress: Any, most: int) -> tuple[Any, Any, int]:
    """The first range of up to `most` rows that all have steps left, and the fewest that any of them has.

    A list of rows in place of a range would put two more loads at the head of each chain, which costs a tenth.
    """
    first = end = fewest = 0
    for row in range(len(progress)):
        left = progress[row, WANTED] - progress[row, DONE]
        if left > 0 and progress[row, STATUS] == RUNNING and end - first < most:
            fewest = left if end == first or left < fewest else fewest
            end += 1
        elif end > first:
            break
        else:
            first = end = row + 1
    return np.uint64(first), np.uint64(end), fewest


@inline
def _finish_draws(like: Any, model: Any, addresses: Any, progress: Any, first: int, end: int) -> None:
    for row in range(first, end):
        own, place = progress[row], relocate(like, addresses[row])[4]
        outcome = env_views.draw_outcome(model, place, index(own[CURRENT]), own[ACTION])
        env_views.prefetch_arrival(model, place, own[OUTCOME], outcome, end - first == 1)
        own[OUTCOME] = outcome


@inline
def _no_draws(like: Any, model: Any, addresses: Any, progress: Any, first: int, end: int) -> None:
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
    if rates is not None:
        for rate in rates:
            tick(rate, terminated or truncated)
    if terminated or truncated:
        return PAUSED * paused | RECORD_FULL * close_episode(episodes, next_state, terminated)
    return PAUSED * paused


def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    # Symbols are named after the function, and two rules' cached loops must not share one.
    function.__qualname__ = f"{function.__name__}_{fingerprint(function)}"
    return kernel(function)
