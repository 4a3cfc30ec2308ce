"""The ways to run a rule in an env: a compiled loop, or calls to `env.step`. They give identical tables."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from tabgym.agents.core.driving import loops
from tabgym.agents.core.driving.env_views import Place, SimulatorView, TableView
from tabgym.agents.core.driving.episodes import LENGTH
from tabgym.agents.core.driving.loops import ACTION, BAD_ACTION, BAD_RESULT, DONE, STATUS
from tabgym.agents.core.driving.stepper import BATCH, check_reward, context_of, refuse_action
from tabgym.agents.core.env_state import described_simulator, read_state, write_state
from tabgym.envs.dynamics import STATE
from tabgym.envs.simulator_draws import is_compiled
from tabgym.envs.trust import described_core
from tabgym.errors import ModelError
from tabgym.mdp.build.gym_wrappers import is_inert, time_limit, wrappers
from tabgym.support import interrupts
from tabgym.support.arrays import Ints
from tabgym.support.jit.relocation import locate, short_rows

if TYPE_CHECKING:
    from tabgym.agents.core.online import OnlineAgent

WIDEST_UNROLLED = 8
LARGE_MODEL = 2**15
"""From so many outcomes on, a step waits for memory longer than taking turns and prefetching cost."""
SIMULATOR_BATCH = 2**15
"""The most samples of a simulator that are held before they are counted."""


def driver_for(agent: OnlineAgent) -> Driver:
    """A compiled driver wherever no wrapper would notice."""
    if agent.rule.compiled and all(map(is_inert, wrappers(agent.env))):
        if described_core(agent.env):
            return CompiledDriver(agent)
        if (core := described_simulator(agent.env)) and is_compiled(core.simulator):
            return SimulatorDriver(agent)
    return StepDriver(agent)


class Driver:
    """Keeps an agent's place in its env from one call to the next, even if others use the env in between."""

    compiled = True

    def __init__(self, agent: OnlineAgent) -> None:
        self.env = agent.env
        self.core: Any = described_core(agent.env) or described_simulator(agent.env)
        self.time_limit = float(time_limit(agent.env) or math.inf)

    def run(self, agent: OnlineAgent, steps: int) -> int:
        """Take up to `steps` steps and add them to the agent's. Returns a status of `loops`."""
        raise NotImplementedError

    def _reset(self, agent: OnlineAgent) -> tuple[Any, dict[str, Any]]:
        """Put the env where the agent left it, or else at the start of an episode."""
        # The seed depends on the step, so that a foreign env never repeats its random draws after a load.
        observation, info = self.env.reset(seed=int(agent.seeds(1, agent.steps).generate_state(1)[0]))
        if self.core is None or not agent._env_state.any():
            agent._abandon_episode()
            return observation, info
        write_state(self.core, agent._env_state)
        if not (0 <= self.core.state < agent.task.n_states):
            raise ModelError(f"the agent was left in state {self.core.state}, which the env does not have")
        return self.core.state, info


class Prepared:
    """An agent's arrays and its model, as its compiled loop takes them.

    Attributes:
        kind: All that the loop takes for granted of an agent.
        addresses: Where this agent's arrays lie.
        tables: The agent's tables, which must not have been replaced since.
        episodes: Likewise, its record of episodes.
    """

    def __init__(self, agent: OnlineAgent, place: Place, model: TableView, large: bool) -> None:
        self.tables, self.episodes = agent.tables, agent._episodes
        self._rule, self._large = agent.rule, large
        self._arguments = (*context_of(agent), place), model
        layout, addresses = locate(self._arguments[0])
        self.addresses = np.array(addresses, np.int64)
        self.kind = agent.rule, type(agent.tables), id(model.alias), model.time_limit, model.resets, layout

    @functools.cached_property
    def run(self) -> Callable[[Ints, Ints], None]:
        """`run(addresses, progress)` runs any agents of this `kind`, with one row of each table per agent."""
        widths = short_rows(self._arguments, WIDEST_UNROLLED)
        loop = loops.table_loop(self._rule, self.tables.__class__, widths, self._large)
        return functools.partial(loop, *self._arguments)


class CompiledDriver(Driver):
    """Draws from the table of outcomes inside the rule's loop."""

    def __init__(self, agent: OnlineAgent) -> None:
        super().__init__(agent)
        self._seen, self._wraps = agent.tally.counters(self.core.mdp.outcomes)
        self._prepared: Prepared | None = None
        self._reset(agent)
        agent._env_state[:] = read_state(self.core)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": None}

    def prepared(self, agent: OnlineAgent) -> Prepared:
        """The agent's compiled loop, which is prepared again whenever its tables have been replaced."""
        known = self._prepared
        if known is None or known.tables is not agent.tables or known.episodes is not agent._episodes:
            large = len(self._seen) >= LARGE_MODEL
            known = self._prepared = Prepared(agent, self._place(agent, large), self._model(), large)
        return known

    def _model(self) -> TableView:
        core = self.core
        pairs, starts, start_states = core.sampler
        return TableView(
            offsets=pairs.offsets,
            alias=pairs.alias,
            start_offsets=starts.offsets,
            start_alias=starts.alias,
            start_states=start_states,
            n_actions=core.mdp.n_actions,
            time_limit=self.time_limit,
            resets=core.access != "no-reset",
        )

    def _place(self, agent: OnlineAgent, large: bool) -> Place:
        mdp = self.core.mdp
        tables = (
            [mdp.outcomes.offsets[:-1].reshape(mdp.n_states, -1), *agent.tables_by_state()] if large else []
        )
        rows = [(table.ctypes.data - self._seen.ctypes.data, table.strides[0]) for table in tables]
        return Place(
            self._seen,
            self._wraps,
            agent._env_state,
            self.core.env_state,
            np.array(rows, np.int64).reshape(-1, 2),
        )

    def run(self, agent: OnlineAgent, steps: int) -> int:
        prepared, progress = self.prepared(agent), loops.new_progress([steps])
        prepared.run(prepared.addresses[None], progress)
        row = progress[0].tolist()
        self.count(agent, row[DONE])
        return self.checked_status(agent, row)

    def count(self, agent: OnlineAgent, steps: int) -> None:
        """Account for the steps that the loop has taken."""
        agent.__dict__["steps"] += steps  # quicker than through `__setattr__`
        self.core.samples += steps

    def checked_status(self, agent: OnlineAgent, progress: list[int]) -> int:
        """The status in which the loop has left the agent, unless that is a fault."""
        if progress[STATUS] == BAD_ACTION:
            refuse_action(agent, int(agent._env_state[STATE]), progress[ACTION])
        return progress[STATUS]


class StepDriver(Driver):
    """Calls `env.step`, so every wrapper sees every transition."""

    compiled = False

    def __init__(self, agent: OnlineAgent) -> None:
        super().__init__(agent)
        self._timers: list[Any] = [w for w in wrappers(agent.env) if isinstance(w, gym.wrappers.TimeLimit)]
        self._state = -1
        self._left_at: Any = None

    def run(self, agent: OnlineAgent, steps: int) -> int:
        if self._left_at != self._position():
            self._state = agent._stepper.see(agent, *self._reset(agent))
            self._set_timers(agent)
        # If an error cuts a step short, the next call finds no state to return to, and begins an episode.
        self._left_at = None
        agent._env_state[:] = 0
        status = self._take_steps(agent, steps)
        if self.core is not None:
            agent._env_state[:] = read_state(self.core)
        self._left_at = self._position()
        return status

    def _take_steps(self, agent: OnlineAgent, steps: int) -> int:
        stepper, env = agent._stepper, self.env
        stepper.bind(agent)
        element, index = agent.task.actions.element, agent.task.observations.index
        state, status = self._state, 0
        for _ in range(min(steps, BATCH)):
            action = stepper.act(agent, state)
            observation, reward, terminated, truncated, info = env.step(element(action))
            next_state = index(observation) if terminated else stepper.see(agent, observation, info)
            status = stepper.update(
                agent, state, action, float(reward), next_state, bool(terminated), bool(truncated)
            )
            state = stepper.see(agent, *env.reset()) if terminated or truncated else next_state
            if status or interrupts.pending:
                break
        self._state = state
        return status

    def _set_timers(self, agent: OnlineAgent) -> None:
        for timer in self._timers:
            timer._elapsed_steps = int(agent._episodes.recent[0, LENGTH])

    def _position(self) -> Any:
        """Something that changes when the env is stepped or reset."""
        elapsed = [timer._elapsed_steps for timer in self._timers]
        if self.core is not None:
            return elapsed, read_state(self.core).tobytes()
        core = self.env.unwrapped
        return elapsed, repr(core.np_random.bit_generator.state), getattr(core, "samples", None)


class SimulatorDriver(StepDriver):
    """Calls a compiled simulator inside the rule's loop, with the env's own generator."""

    compiled = True

    def _take_steps(self, agent: OnlineAgent, steps: int) -> int:
        core, room = self.core, min(steps, SIMULATOR_BATCH)
        lowest, highest = agent.task.reward_range or (-math.inf, math.inf)
        env = SimulatorView(
            available=core.available,
            terminal=core.terminal,
            cumulative_start=core.cumulative_start,
            lowest_reward=lowest,
            highest_reward=highest,
            episodes_end=core.episodes_end,
            time_limit=self.time_limit,
            resets=core.access != "no-reset",
            state=np.array([self._state]),
            pairs=np.empty(room, np.int64),
            next_states=np.empty(room, np.int64),
            rewards=np.empty(room),
            ends=np.empty(room, bool),
            bad_result=np.zeros(3),
        )
        loop = loops.simulator_loop(agent.rule, agent.tables.__class__, core.simulator)
        progress = loops.new_progress([room])[0]
        try:
            loop((*context_of(agent), env), core.np_random, progress)
        except Exception as error:
            if progress[STATUS] != BAD_RESULT:
                raise
            raise core.fault(int(env.state[0]), int(progress[ACTION]), error) from error
        finally:
            self._settle(agent, env, int(progress[DONE]))
        if progress[STATUS] == BAD_ACTION:
            refuse_action(agent, self._state, int(progress[ACTION]))
        if progress[STATUS] == BAD_RESULT:
            to, reward, terminated = (int(x) if x.is_integer() else x for x in env.bad_result[:3].tolist())
            if agent.task.reward_range != core.reward_range:
                check_reward(agent, self._state, int(progress[ACTION]), reward)
            raise core.fault(self._state, int(progress[ACTION]), (to, reward, terminated))
        return int(progress[STATUS])

    def _settle(self, agent: OnlineAgent, env: SimulatorView, done: int) -> None:
        rewards = env.rewards[:done]
        agent.tally.add(env.pairs[:done], env.next_states[:done], rewards, env.ends[:done])
        agent.steps += done
        if agent.task.reward_range is None:
            agent.largest_reward = float(np.abs(rewards).max(initial=agent.largest_reward))
        self.core.samples += done
        self.core.state = self._state = int(env.state[0])
        self.core.elapsed = int(agent._episodes.recent[0, LENGTH])
        self._set_timers(agent)
