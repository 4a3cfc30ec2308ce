"""TD(lambda) with linear features (Sutton 1988)."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import scipy.sparse as sp

from tabgym.agents.core.rule import Rule
from tabgym.agents.core.schedules import VISITS, Decay, Rate, Schedule, value_at
from tabgym.agents.core.traces import trace_cap
from tabgym.agents.prediction.base import act
from tabgym.agents.prediction.features import (
    Features,
    add_to_trace,
    drop_faded,
    eligible,
    entry,
    error_term,
    n_eligible,
    peaks,
    unit_scale,
)
from tabgym.agents.prediction.linear import IncrementalLinearAgent, Tables
from tabgym.support.arrays import Floats
from tabgym.support.jit import inline
from tabgym.support.streams import Stream


class Memory(NamedTuple):
    """The weights, and for each a step size that falls as its feature is used."""

    w: Floats
    alpha: Rate
    step_sizes: Floats
    uses: Floats
    stale_at: Floats
    use_per_square: Floats
    most: float
    """The cap on the size of a trace."""


@inline
def update(
    t: Tables, s: int, a: int, r: float, s2: int, terminated: bool, truncated: bool, rng: Stream
) -> None:
    """Move the weights along the trace, by the TD error."""
    m = t.memory
    discount = 0.0 if terminated else t.gamma
    error = r
    _count_uses(m, t.phi, s)
    for i in range(t.phi.values.shape[1]):
        j, x = entry(t.phi, s, i)
        add_to_trace(t.trace, t.live, j, m.step_sizes[j] * x)
        error += error_term(t.phi, s, s2, i, discount, m.w)
    decay = 0.0 if terminated or truncated else t.gamma * t.lam
    ratio = t.ratios[s, a]
    for i in range(n_eligible(t.trace, t.live)):
        j = eligible(t.live, i)
        z = min(max(ratio * t.trace[j], -m.most), m.most)
        m.w[j] += error * z
        t.trace[j] = decay * z if abs(z) > t.least_trace else 0.0
    drop_faded(t.trace, t.live)


@inline
def _count_uses(m: Memory, phi: Features, s: int) -> None:
    for i in range(phi.values.shape[1] if m.alpha.power else 0):
        j, x = entry(phi, s, i)
        use = m.use_per_square[j] * x**2
        m.uses[j] += use
        # A power costs more than the whole update, so fractions of a use wait until they add 1%.
        if use == 1 or m.alpha.clock != VISITS or m.uses[j] > m.stale_at[j]:
            m.step_sizes[j] = value_at(m.alpha, m.uses[j])
            m.stale_at[j] = 1.01 * m.uses[j]


class LinearTD(IncrementalLinearAgent):
    """Semi-gradient TD(lambda) with accumulating traces. On one-hot features it is `TDLambda`.

    With a `behaviour` it uses importance sampling, and may diverge; `TDC` does not.

    Args:
        alpha: The step size: a number or a schedule, whose visits are the uses of a feature. By default it is
            1/t^0.7, divided by the largest squared length of a feature vector, which normalising makes 1.

    Example:
        >>> features = np.vander(np.arange(21), 2)  # a slope and a constant
        >>> agent = tg.agents.LinearTD(gym.make("tabgym/RandomWalk-v0"), features=features, seed=0)
        >>> agent.learn(1_000_000).weights.round(1).tolist()
        [0.1, -1.0]
    """

    rule = Rule(act, update)

    def __init__(
        self,
        env: gym.Env[Any, Any],
        policy: Any = None,
        *,
        alpha: Schedule | None = None,
        **options: Any,
    ) -> None:
        super().__init__(env, policy, **options)
        by_default = alpha is None
        if alpha is None:
            self.record_setting("alpha", alpha := Decay(self._full_step, 0.7))
        rate, d = self._rate("alpha", alpha), self.features.shape[1]
        by_feature = np.full(d, rate.start), np.zeros(d), np.ones(d), unit_scale(self._phi) ** 2
        most = self._trace_cap(rate, by_default)
        self.remember(Memory(self._first_weights.copy(), rate, *by_feature, most))

    def _trace_cap(self, rate: Rate, by_default: bool = False) -> float:
        normalised = self.settings["normalise"]
        if not (normalised or by_default):
            return np.inf
        if normalised and not sp.issparse(self._phi):
            return trace_cap(rate)
        # Features that overlap share one full step, or their traces together would overshoot.
        return trace_cap(rate) * self._full_step * (float(peaks(self._phi).max()) or 1.0)

    def change_setting(self, name: str, value: Any) -> None:
        if name != "alpha":
            super().change_setting(name, value)
            return
        rate, m = self.caught_up(self._rate(name, value)), self.tables.memory
        step_sizes = np.array([value_at(rate, max(uses, 1.0)) for uses in m.uses])
        self.remember(m._replace(alpha=rate, step_sizes=step_sizes, most=self._trace_cap(rate)))
