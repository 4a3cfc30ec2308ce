"""What the three access modes share."""

from collections.abc import Callable
from operator import index
from typing import Any, ClassVar, TypeVar

import gymnasium as gym
import numpy as np

from tabgym.envs.dynamics import NO_LIMIT, STATE, STREAM, dynamics_of, new_env_state
from tabgym.errors import AccessError
from tabgym.mdp.model import MDP, require_mdp
from tabgym.mdp.sampler import sampler_of
from tabgym.support import checks
from tabgym.support.arrays import Bools

ACCESS_MODES = ("generative", "episodic", "no-reset")
METADATA = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}

_USE_GENERATIVE = 'use GenerativeEnv, or access="generative"'
_F = TypeVar("_F", bound=Callable[..., Any])


class ResetNeededError(gym.error.ResetNeeded, ValueError):
    """`step` was called outside an episode."""


def entry_point(make: _F) -> _F:
    """Mark a function that makes an env, so that `gym.make` adds the render modes "human" and "*_list"."""
    make.metadata = METADATA  # type: ignore[attr-defined]
    return make


def checked_render_mode(render_mode: str | None) -> str | None:
    """A mode that the envs render themselves."""
    if render_mode in ("human", "ansi_list", "rgb_array_list"):
        wrapper = "HumanRendering" if render_mode == "human" else "RenderCollection"
        own = "ansi" if render_mode == "ansi_list" else "rgb_array"
        raise ValueError(
            f"render_mode={render_mode!r} is a wrapper's, which only gym.make adds: pass {own!r}, and wrap "
            f"the env in gym.wrappers.{wrapper}"
        )
    return checks.choice("render_mode", render_mode, [None, "ansi", "rgb_array"])


def checked_action(action: Any, n_actions: int) -> int:
    """An action as an int. Booleans, whole floats and arrays without axes pass."""
    if np.ndim(action):
        raise ValueError(f"step takes one action, not an array of shape {np.shape(action)}")
    value = action[()] if isinstance(action, np.ndarray) else action
    value = int(value) if isinstance(value, bool | np.bool_) else value
    return checks.integer("action", value, 0, n_actions - 1)


def needs_generative(what: str, access: str, how: str = 'pass access="generative"') -> AccessError:
    """The error for asking an env for more than its access mode gives."""
    return AccessError(f"{what} needs generative access, but this env is {access}: {how}")


def first_streams(generator: np.random.Generator) -> Any:
    """Where an env's two streams begin: the one for its episodes, and the one for `sample`."""
    return generator.bit_generator.random_raw(2)


class TabularEnv(gym.Env[Any, Any]):
    """An MDP behind Gymnasium's interface. Observations and actions are indices.

    `info["action_mask"]` marks the available actions. `step` with another one performs the state's first
    available action and sets `info["action_replaced"]`.

    Args:
        mdp: The model.
        max_episode_steps: The step at which an episode is truncated, if any.
        render_mode: "ansi" for text, or "rgb_array" for images.

    Attributes:
        samples: The number of transitions drawn so far.
    """

    metadata = METADATA
    access: ClassVar[str]

    def __init__(
        self, mdp: MDP, max_episode_steps: int | None = None, render_mode: str | None = None
    ) -> None:
        require_mdp(mdp)
        if max_episode_steps is not None:
            max_episode_steps = checks.integer("max_episode_steps", max_episode_steps, 1)
        self._mdp, self._max_episode_steps = mdp, max_episode_steps
        self.render_mode = checked_render_mode(render_mode)
        self.observation_space = gym.spaces.Discrete(mdp.n_states)
        self.action_space = gym.spaces.Discrete(mdp.n_actions)
        self.samples = 0
        self.env_state = new_env_state()
        self._sample_stream = np.zeros(1, np.uint64)
        self._seeded_from: np.random.Generator | None = None
        self._started = self._running = False
        self._attach_model()

    @property
    def mdp(self) -> MDP:
        """The model that describes this env."""
        return self._mdp

    @property
    def max_episode_steps(self) -> int | None:
        """The step at which an episode is truncated, if any."""
        return self._max_episode_steps

    @property
    def state(self) -> int | None:
        """The current state; None before the first reset."""
        return int(self.env_state[STATE]) if self._started else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Begin an episode in a state from the start distribution.

        Args:
            seed: Seeds this episode and the later ones.
            options: Only generative access takes any.
        """
        self.check_reset_options(options)
        super().reset(seed=seed)
        self._follow_np_random()
        self._started = self._running = True
        return self._observe(self._dynamics.restart(self.env_state))

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Perform an action.

        Args:
            action: The action's index.
        """
        if not self._running:
            when = "after the episode has terminated" if self._started else "before reset"
            raise ResetNeededError(f"step was called {when}: call reset first")
        try:
            chosen = index(action)
        except TypeError:
            chosen = -1
        if not 0 <= chosen < self._n_actions:
            chosen = checked_action(action, self._n_actions)
        state, reward, terminated, truncated, replaced = self._dynamics.advance(
            self._time_limit, self.env_state, chosen
        )
        self.samples += 1
        self._running = not terminated
        mask = self._masks[state] if self._common_mask is None else self._common_mask
        info: dict[str, Any] = {"action_mask": mask.copy()}
        if replaced:
            info["action_replaced"] = True
        return state, reward, terminated, truncated, info

    def action_masks(self) -> Bools:
        """The available actions of the current state, under the name that sb3-contrib looks for."""
        if self.state is None:
            raise ResetNeededError("action_masks was called before reset: call reset first")
        mask: Bools = self.mdp.available[self.state].copy()
        return mask

    def render(self) -> Any:
        """Text for "ansi", or an image for "rgb_array"."""
        return self.render_state(self.state)

    def render_state(self, state: int | None) -> Any:
        """What `render` would give in another state.

        Args:
            state: The state's index, or None for the picture before a reset.
        """
        if self.render_mode is None:
            return None
        from tabgym.envs.rendering import render_image, render_text

        return (render_text if self.render_mode == "ansi" else render_image)(self.mdp, state)

    def sample(self, states: Any, actions: Any) -> Any:
        """Raise an `AccessError`: only `GenerativeEnv` can sample.

        Args:
            states: A state's index, or an array of them.
            actions: An action's index, or an array of them.
        """
        raise needs_generative("sample", self.access, _USE_GENERATIVE)

    def sample_counts(self, states: Any, actions: Any, n: Any) -> Any:
        """Raise an `AccessError`: only `GenerativeEnv` can sample.

        Args:
            states: A state's index, or an array of them.
            actions: An action's index, or an array of them.
            n: The number of draws per pair, or an array of them. All three arguments broadcast.
        """
        raise needs_generative("sample_counts", self.access, _USE_GENERATIVE)

    def check_reset_options(self, options: dict[str, Any] | None) -> None:
        """Refuse the options of `reset` that ask for more than this access mode gives.

        Args:
            options: What was passed to `reset`.
        """
        if options and "state" in options and self.access != "generative":
            raise needs_generative("a reset to a chosen state", self.access, _USE_GENERATIVE)

    def _observe(self, state: int) -> tuple[int, dict[str, Any]]:
        return state, {"action_mask": self._masks[state].copy()}

    def _follow_np_random(self) -> None:
        """Derive the streams anew whenever Gymnasium, or the user, has installed another generator."""
        if self._seeded_from is not self.np_random:
            self._seeded_from = self.np_random
            streams = first_streams(self.np_random)
            self.env_state[STREAM], self._sample_stream = streams[0], streams[1:]

    def _attach_model(self) -> None:
        self.sampler = sampler_of(self.mdp)
        self._dynamics = dynamics_of(self.mdp)
        # `step` is short enough for each look-up of an attribute to show.
        self._n_actions = self.mdp.n_actions
        self._masks, self._common_mask = self._dynamics.masks, self._dynamics.common_mask
        self._time_limit = self.max_episode_steps or NO_LIMIT

    def __getstate__(self) -> dict[str, Any]:
        derived = ("sampler", "_dynamics", "_masks", "_common_mask")
        return {name: value for name, value in vars(self).items() if name not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)
        self._attach_model()
