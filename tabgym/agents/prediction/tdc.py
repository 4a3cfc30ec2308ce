"""TD with gradient correction (Sutton et al. 2009; Sutton & Barto 2018, Section 11.7)."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np

from tabgym.agents.core.rule import Rule
from tabgym.agents.core.schedules import Decay, Rate, Schedule, value_at
from tabgym.agents.prediction.base import act
from tabgym.agents.prediction.features import add_features, entry, error_term
from tabgym.agents.prediction.linear import IncrementalLinearAgent, Tables
from tabgym.support import checks
from tabgym.support.arrays import Array, Floats, Ints
from tabgym.support.jit import inline
from tabgym.support.streams import Stream

RECENCY = 5
"""Step n has the share RECENCY / (n + RECENCY - 1) in the mean weights, so their early error is forgotten."""


class Memory(NamedTuple):
    """The weights `w`, and the weights `h` that predict the TD error from the features."""

    w: Floats
    lag: Floats
    """`w` less its running mean, times `_mass`. Unlike the mean, it changes only where `w` does."""
    h: Floats
    alpha: Rate
    beta: Rate
    steps: Ints


@inline
def update(
    t: Tables, s: int, a: int, r: float, s2: int, terminated: bool, truncated: bool, rng: Stream
) -> None:
    """w += alpha ratio (error phi - gamma phi' (h . phi)), and h += beta ratio (error - h . phi) phi."""
    w, lag, h, alpha, beta, steps = t.memory
    mass = _mass(steps[0])
    steps[0] += 1
    discount = 0.0 if terminated else t.gamma
    error, expected_error = r, 0.0
    for i in range(t.phi.values.shape[1]):
        j, x = entry(t.phi, s, i)
        error += error_term(t.phi, s, s2, i, discount, w)
        expected_error += x * h[j]
    w_step, h_step = value_at(alpha, steps[0]) * t.ratios[s, a], value_at(beta, steps[0]) * t.ratios[s, a]
    for state, size in ((s, w_step * error), (s2, -w_step * discount * expected_error)):
        add_features(t.phi, state, size, w)
        add_features(t.phi, state, size * mass, lag)
    add_features(t.phi, s, h_step * (error - expected_error), h)


@inline
def _mass(steps: int) -> float:
    """The total weight of so many steps in the running mean, up to a constant factor."""
    mass = 1.0
    for k in range(RECENCY):
        mass *= steps + k
    return mass


class TDC(IncrementalLinearAgent):
    """Gradient descent on the projected Bellman error, which converges off-policy where `LinearTD` may diverge.

    Its limit is `tg.planners.projected_fixed_point` with the same `behaviour`.

    Args:
        alpha: The step size of the weights, a number or a schedule, in which every step counts as a visit. By
            default it starts at 0.2, divided by the largest importance ratio and by the largest squared length of
            a feature vector, which normalising makes 1. It falls slowly.
        beta: The step size of the weights that predict the TD error. By default it starts at twice that.
        average: Whether `weights` and `v` come from a running mean of the weights, which favours the recent ones.
            TDC is slow unless its steps are large, and the mean removes their noise. By default it is True unless
            `alpha` is given.

    Example:
        >>> env, features = gym.make("tabgym/Baird-v0"), tg.problems.baird_features()
        >>> agent = tg.agents.TDC(env, [1] * 7, features=features, initial_weights=1, seed=0)
        >>> bool(np.abs(agent.learn(100_000).v).max() < 3)
        True
    """

    rule = Rule(act, update)
    defaults: ClassVar[Mapping[str, Any]] = {"behaviour": "uniform"}
    without = ("lam",)

    def __init__(
        self,
        env: gym.Env[Any, Any],
        policy: Any = None,
        *,
        alpha: Schedule | None = None,
        beta: Schedule | None = None,
        average: bool | None = None,
        **options: Any,
    ) -> None:
        if options.pop("lam", 0) != 0:
            raise ValueError("TDC has no traces, so lam is 0; LSTD takes a behaviour and any lam")
        super().__init__(env, policy, lam=0.0, **options)
        d, start = len(self._first_weights), 0.2 * self._full_step / float(self.ratios.max())
        if average is None:
            self.record_setting("average", average := alpha is None)
        self._reports_mean = checks.choice("average", average, (True, False))
        if alpha is None:
            self.record_setting("alpha", alpha := Decay(start, 0.55, delay=20_000 * d, by="steps"))
        if beta is None:
            self.record_setting("beta", beta := Decay(2 * start, 0.51, delay=20_000 * d, by="steps"))
        rates = self._rate("alpha", alpha), self._rate("beta", beta)
        first = self._first_weights
        self.remember(Memory(first.copy(), np.zeros(d), np.zeros(d), *rates, np.zeros(1, np.int64)))

    @property
    def weights(self) -> Floats:
        memory = self.tables.memory
        lag = memory.lag / (_mass(memory.steps[0]) or 1) if self._reports_mean else 0.0
        return np.asarray(self._basis @ (memory.w - lag))

    def restore_state(self, stored: Mapping[str, Array]) -> None:
        if "tables.memory.mean_w" in stored:  # as older files have it
            w, mean, steps = (stored[f"tables.memory.{name}"] for name in ("w", "mean_w", "steps"))
            stored = {**stored, "tables.memory.lag": (w - mean) * _mass(steps[0])}
        super().restore_state(stored)

    def change_setting(self, name: str, value: Any) -> None:
        if name not in ("alpha", "beta"):
            super().change_setting(name, value)
            return
        rate = self._rate(name, value)
        self.remember(self.tables.memory._replace(**{name: self.caught_up(rate)}))
