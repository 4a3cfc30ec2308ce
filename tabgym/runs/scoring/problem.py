"""From what a user gives `tg.run` to the env that agents learn in, and to the truth that they are scored against."""

import copy
import inspect
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import gymnasium as gym

from tabgym.agents.core.agent import BaseAgent
from tabgym.agents.core.online import OnlineAgent
from tabgym.envs import modes
from tabgym.envs.base import ACCESS_MODES, TabularEnv
from tabgym.envs.episodic import EpisodicEnv
from tabgym.envs.factored import FactoredEnv
from tabgym.envs.generative import GenerativeEnv
from tabgym.envs.hidden import POMDPEnv
from tabgym.envs.players import SelfPlayEnv
from tabgym.envs.simulator import SimulatorEnv
from tabgym.errors import ModelError
from tabgym.games import MatrixGame
from tabgym.mdp.build.gym_wrappers import make_env, time_limit
from tabgym.mdp.factored.model import FactoredMDP
from tabgym.mdp.markov_game import MarkovGame
from tabgym.mdp.model import MDP
from tabgym.mdp.pomdp import POMDP
from tabgym.planners.hardness.reachability import dead_ends
from tabgym.runs.scoring import factored, games, pomdp
from tabgym.runs.scoring.metrics import Score
from tabgym.runs.scoring.truth import Truth
from tabgym.support import checks

Env = gym.Env[Any, Any]

GYMNASIUM_GAMMA = 0.99
POMDP_TIME_LIMIT = 200
SHORTEST_DEAD_END_LIMIT = 200
DEAD_END_LIMIT_FACTOR = 10
"""On an MDP with dead ends, the time limit is this many times the steps to the farthest state."""
NO_RESET_NOTE = (
    "Without resets a termination leads back to the start, so this run is scored on that continuing problem, "
    "whose values differ from the original's."
)

_fingerprints: weakref.WeakKeyDictionary[MDP, str] = weakref.WeakKeyDictionary()


class Scoring(NamedTuple):
    """An agent's truth, or the reason why it has none, and any metrics that are particular to the env."""

    truth: Truth | ModelError | None
    scores: list[Score]


class Problem:
    """The source of a run, resolved once for all agents and seeds.

    Args:
        source: An env, a function that makes one, a Gymnasium id or a model.
        access: The access mode. By default it is the env's own, or the one that each agent needs.
        limit: The step at which episodes are cut, in place of the source's own.
        name: What the problem is called. The default is its id, its class or its fingerprint.

    Attributes:
        model: The model, the env or the function that `source` stands for.
    """

    def __init__(
        self, source: Any, access: str | None = None, limit: int | None = None, name: str | None = None
    ) -> None:
        self.access = None if access is None else checks.choice("access", access, ACCESS_MODES)
        self.limit = limit
        self.name = name or _name_of(source)
        self.model = self._from_id(source) if isinstance(source, str) else source
        if _is_factory(source) and not isinstance(made := source(), gym.Env):
            self.model = made
        self._truths: dict[Any, Truth | ModelError] = {}

    def env_maker(self, agent: type[BaseAgent]) -> Callable[[], Env]:
        """A function that makes a fresh env for this kind of agent, here or in another process."""
        model, access = self.model, self.access or agent.access
        if isinstance(model, FactoredMDP):
            if getattr(agent, "factored", False):
                return partial(FactoredEnv, model, access, self.limit)
            model = self._flattened
        if isinstance(model, MDP):
            model = modes.make(model, access, self.limit or self._dead_end_limit(agent))
        elif type(model) is SimulatorEnv and self.access not in (None, model.access):
            model = model.with_access(self.access)
        elif isinstance(model, POMDP):
            model = POMDPEnv(model, self.limit or POMDP_TIME_LIMIT)
        elif isinstance(model, MatrixGame | MarkovGame):
            model = SelfPlayEnv(model)
        maker, env = (model, model()) if _is_factory(model) else (_copier(model), model)
        if not isinstance(env, gym.Env):
            kinds = "a Gymnasium env, an id, a model, or a function without arguments that makes an env or a model"
            raise ValueError(f"env must be {kinds}, not a {type(env).__name__}")
        own = getattr(env.unwrapped, "access", "episodic")
        if self.access not in (None, own):
            raise ValueError(
                f"this env is {own}, and only an MDP, a simulator or an id with a table can be made {self.access}"
            )
        if own == "no-reset" or self.limit in (None, time_limit(env)):
            return maker
        return partial(_limited, maker, self.limit)

    @cached_property
    def _flattened(self) -> MDP:
        flat: MDP = self.model.flatten()
        return flat

    def _dead_end_limit(self, agent: type[BaseAgent]) -> int | None:
        """A time limit for an agent that would otherwise spend the rest of its run in a dead end."""
        if self.limit or agent.access != "episodic" or self.access == "no-reset":
            return None
        return self._limit_for_dead_ends

    @cached_property
    def _limit_for_dead_ends(self) -> int | None:
        if not isinstance(self.model, MDP):
            return None
        stuck, farthest = dead_ends(self.model)
        return max(SHORTEST_DEAD_END_LIMIT, DEAD_END_LIMIT_FACTOR * farthest) if stuck.any() else None

    def notes(self, agent: type[BaseAgent]) -> list[str]:
        """What the user should know about the env that this kind of agent gets."""
        if limit := self._dead_end_limit(agent):
            return [
                f"This MDP has states that lead neither to an end nor back to the start, so episodes are cut "
                f"after {limit:,} steps. For another limit, pass tg.envs.EpisodicEnv(mdp, max_episode_steps)."
            ]
        restarts = isinstance(self.model, MDP) and self.model.can_terminate
        return [NO_RESET_NOTE] if restarts and (self.access or agent.access) == "no-reset" else []

    def scoring(self, env: Env, probe: BaseAgent) -> Scoring:
        """How to score agents like `probe` on the env that `env_maker` made."""
        core = env.unwrapped
        if isinstance(core, SelfPlayEnv) and (score := games.scorer(env, probe)):
            return Scoring(None, [score])
        if isinstance(core, POMDPEnv) and (score := pomdp.scorer(env, probe)):
            return Scoring(None, [score])
        if isinstance(core, FactoredEnv) and factored.describes(env):
            flat = factored.flat_env(env, probe)
            return Scoring(None if flat is None else self._truth(flat, probe), factored.scorers(core, probe))
        if isinstance(core, SimulatorEnv):
            return Scoring(ModelError("a simulator has no table"), [])
        return Scoring(self._truth(env, probe), [])

    def _truth(self, env: Env, probe: Any) -> Truth | ModelError:
        """The truth, which configurations share where they can."""
        policy = getattr(probe, "target_policy", None)
        behaviour = getattr(probe, "behaviour_policy", None)
        if policy is not None and behaviour is None and not _keeps_to_target(probe):
            behaviour = probe.task.available / probe.task.available.sum(1, keepdims=True).clip(1)
        access = getattr(env.unwrapped, "access", None)
        anywhere = access == probe.access == "generative"
        policies = [None if table is None else table.tobytes() for table in (policy, behaviour)]
        if (key := (access, anywhere, probe.gamma, *policies)) not in self._truths:
            try:
                self._truths[key] = Truth(env, probe.gamma, policy, anywhere, behaviour)
            except ModelError as reason:
                self._truths[key] = reason
        return self._truths[key]

    def _from_id(self, env_id: str) -> Any:
        """The MDP of an id, which allows the compiled loop; or else a function that makes its env."""
        env = make_env(env_id)
        core = env.unwrapped
        try:
            model = core.mdp if isinstance(core, TabularEnv) else MDP.from_gym(env, gamma=GYMNASIUM_GAMMA)
        except ModelError:
            return partial(make_env, env_id)
        self.limit = self.limit or time_limit(env)
        return model


def model_fingerprint(mdp: MDP) -> str:
    """`mdp.fingerprint()`, which reads a large model only once however many agents run on it."""
    if mdp not in _fingerprints:
        _fingerprints[mdp] = mdp.fingerprint()
    return _fingerprints[mdp]


def _name_of(source: Any) -> str:
    if isinstance(source, str):
        return source
    if isinstance(source, gym.Env) and source.spec is not None:
        return source.spec.id
    model = source.unwrapped if isinstance(source, gym.Env) else source
    if isinstance(mdp := model.mdp if isinstance(model, TabularEnv) else model, MDP):
        return f"MDP {model_fingerprint(mdp)[:6]}"
    return str(getattr(model, "__name__", type(model).__name__))


def _keeps_to_target(agent: Any) -> bool:
    """Whether a prediction agent goes only where its target policy does. A user's may do so without saying it."""
    return getattr(agent, "follows_target", False) or (
        isinstance(agent, OnlineAgent) and agent._keeps_to_target()
    )


def _is_factory(source: Any) -> bool:
    """Whether it can be called without arguments."""
    try:
        inspect.signature(source).bind()
    except (TypeError, ValueError):
        return False
    return True


def _copier(env: Any) -> Callable[[], Env]:
    """A function that copies an env. Building one of our plain envs again is ten times quicker."""
    kind: Any = type(env)
    if kind in (EpisodicEnv, GenerativeEnv) and env.spec is None:
        build = partial(kind, env.mdp, env.max_episode_steps, env.render_mode)
        if vars(env).keys() == vars(build()).keys():
            return build
    return partial(_copy_of, env)


def _copy_of(env: Env) -> Env:
    try:
        return copy.deepcopy(env)
    except (TypeError, ValueError, RuntimeError) as cause:
        advice = "pass a function that makes it, such as `lambda: MyEnv()`"
        raise ValueError(
            f"each seed needs its own env, and this one cannot be copied ({cause}): {advice}"
        ) from None


def _limited(maker: Callable[[], Env], limit: int) -> Env:
    return gym.wrappers.TimeLimit(maker(), limit)
