"""The certificate: intervals for the true values, and what follows from them.

`confidence.py` has the formula, `envelope.py` solves it, and `certifier.py` applies it to counts of outcomes.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tabgym.support.arrays import Bools, Floats, Ints
from tabgym.support.jit import from_bits, kernel, to_bits


@dataclass(frozen=True)
class Certificate:
    """Bounds that all hold with probability 1 - delta, at all times of a run at once.

    The truth is Q*, or the values of a fixed policy. `agent.certificate()`, `certify` and `certify_log` make one.

    Args:
        lower: Lower bounds on the truth: (S, A), and -inf where an action is unavailable, or (S,).
        upper: Upper bounds, in the same shape.
        estimate: The table that is being judged, in the same shape.
        states: The indices of the states that were acted from, or entered without terminating; all, if none were.
        gamma: The discount.
        delta: The probability that any of the bounds fails.
        start_interval: (low, high), which holds the optimal start value, or that of the fixed policy.
        learned: What is proven of the learned policy; None if the truth is a fixed policy's values.

    Example:
        >>> lake = tg.envs.EpisodicEnv(tg.MDP.from_gym("FrozenLake-v1", gamma=0.99))
        >>> agent = tg.agents.QLearning(lake, seed=0).learn(10**6)
        >>> low, high = agent.certificate().start_interval
        >>> low < 0.542 < high
        True
    """

    lower: Floats = field(repr=False)
    upper: Floats = field(repr=False)
    estimate: Floats = field(repr=False)
    states: Ints = field(repr=False)
    gamma: float
    delta: float
    start_interval: tuple[float, float] = (-math.inf, math.inf)
    learned: "PolicyBounds | None" = field(default=None, repr=False)

    @property
    def consistent(self) -> bool:
        """False if the intervals contradict each other: an assumption failed, or the rare failure came about."""
        return bool((self.lower <= self.upper).all())

    @property
    def error_bound(self) -> float:
        """At least the estimate's largest error over `states`."""
        return self.error_bound_over(self.states)

    def error_bound_over(self, states: Any) -> float:
        """At least the estimate's largest error over some states.

        Args:
            states: Their indices, or a mask.
        """
        if not self.consistent:
            return math.inf
        upper = only_in(states, self.upper)
        return float(largest_errors(self.estimate[None], self.lower[None], upper[None])[0])

    @property
    def width(self) -> Floats:
        """`upper - lower`, which shows where data is lacking; NaN where an action is unavailable."""
        with np.errstate(invalid="ignore"):
            return self.upper - self.lower

    @property
    def start_loss_bound(self) -> float:
        """At least the start value that the learned policy loses against the optimum."""
        return self._learned().start_loss

    @property
    def policy_loss_bound(self) -> float:
        """At least the value that the learned policy loses, from any state."""
        return self._learned().largest_loss

    @property
    def proven_states(self) -> Bools:
        """(S,): where the learned action is proven optimal. Exactly tied actions can never be told apart."""
        return self._learned().proven

    @property
    def policy_is_optimal(self) -> bool:
        """Whether the learned policy is proven optimal in every state."""
        return bool(self.proven_states.all())

    def _learned(self) -> "PolicyBounds":
        if self.learned is None:
            raise AttributeError(
                "a certificate for a fixed policy's values says nothing of the optimal policy"
            )
        return self.learned

    def __repr__(self) -> str:
        low, high = self.start_interval
        parts = [f"error_bound={self.error_bound:.4g}", f"start_interval=({low:.4g}, {high:.4g})"]
        if self.learned is not None:
            parts.append(f"start_loss_bound={self.start_loss_bound:.4g}")
        return f"Certificate({', '.join(parts)}, {len(self.states)} states, delta={self.delta})"


@dataclass(frozen=True)
class PolicyBounds:
    """What a certificate proves of a learned policy.

    Attributes:
        start_loss: At least the start value that it loses.
        largest_loss: At least the value that it loses from any state.
        proven: (S,): where each action that it takes is proven optimal.
    """

    start_loss: float
    largest_loss: float
    proven: Bools


def only_in(states: Any, upper: Floats) -> Floats:
    """Upper bounds with -inf outside some states, as for an unavailable action."""
    kept = np.full(upper.shape, -np.inf)
    kept[states] = upper[states]
    return kept


def largest_errors(estimates: Floats, lower: Floats, upper: Floats) -> Floats:
    """How far each of a stack of estimates can be from its intervals' values, wherever `upper` is not -inf."""
    if not estimates.shape == lower.shape == upper.shape:
        raise ValueError(f"an estimate of shape {estimates.shape[1:]} does not fit the certificate")
    tables = (
        np.ascontiguousarray(table, float).reshape(len(table), -1) for table in (estimates, lower, upper)
    )
    errors = np.empty(len(estimates))
    _largest_errors(next(tables), next(tables), next(tables), errors)
    return errors


@kernel
def _largest_errors(estimates: Floats, lower: Floats, upper: Floats, errors: Floats) -> None:
    for row in range(len(estimates)):
        # The bits of numbers from 0 up are in the same order as the numbers, and their maximum is vectorised.
        largest = 0
        for i in range(estimates.shape[1]):
            value = estimates[row, i]
            above, below = upper[row, i] - value, value - lower[row, i]
            error = (above if above > below else below) if abs(value) < math.inf else math.inf
            bits = to_bits(error if upper[row, i] > -math.inf else 0.0)
            largest = bits if bits > largest else largest
        errors[row] = from_bits(largest)
