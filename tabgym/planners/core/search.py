"""The state that every iterative method works on."""

import math
from collections.abc import Callable

import numpy as np

from tabgym.errors import ConvergenceError
from tabgym.planners.core.bellman import sweep
from tabgym.planners.core.table import Table, first_pairs, longest_row, rounding_of


class Search:
    """Values, and the result of the last Bellman sweep over them.

    A method changes `v` and calls `sweep` until that returns true. Then `q`, `tv` and `policy` belong to `v`.

    Attributes:
        target: The Bellman residual max|Tv - v| to reach.
        watch: Called after every sweep.
        longest_row: The most rows that any pair has.
        rounding: The `relative_rounding` of the table.
        low, high: The least and the largest entry of Tv - v.
        residual: max|Tv - v|.
        size: max|v|.
    """

    def __init__(
        self, table: Table, target: float, watch: Callable[["Search"], None] = lambda _: None
    ) -> None:
        self.table, self.target, self.watch = table, target, watch
        self.v = np.zeros(table.n_states)
        self.tv = np.empty(table.n_states)
        self.q = np.empty(len(table.reward))
        self.policy = first_pairs(table)
        self.longest_row = longest_row(table.offsets)
        self.rounding = rounding_of(self.longest_row)
        self.low, self.high, self.size = -math.inf, math.inf, 0.0
        self.residual = math.inf
        self.iterations = 0
        self.methods: list[str] = []

    @property
    def goal(self) -> float:
        """The target, or the level of rounding noise if that is higher."""
        return max(self.target, 4 * self.rounding * self.size)

    @property
    def fine_target(self) -> float:
        """The target of an evaluation, with three more digits on a small model, where they are nearly free."""
        return self.target / 1000 if len(self.v) <= 1000 else self.target

    def sweep(self, margin: float = 0.0, relative_margin: float = 0.0) -> bool:
        """Sweep once, and return whether the residual meets the goal.

        An action changes only if it gains more than `margin` plus `relative_margin` times its value.
        """
        # From zeros the future adds nothing, and a sweep at gamma = 0 reads no outcomes.
        is_zero = self.high == math.inf and not np.count_nonzero(self.v.view(np.int64))
        table = Table(*self.table[:5], 0.0, self.table.substochastic) if is_zero else self.table
        self.low, self.high, self.size = sweep(
            table, self.v, self.q, self.tv, self.policy, margin, relative_margin
        )
        self.residual = max(-self.low, self.high)
        if not math.isfinite(self.residual + self.size):
            raise ConvergenceError("the values overflow float64: scale the rewards down")
        self.watch(self)
        return self.residual <= self.goal

    def restart(self) -> None:
        """Go back to zeros, and forget the last sweep."""
        self.v.fill(0)
        if self.high < math.inf:
            self.policy, self.high = first_pairs(self.table), math.inf

    def count(self, method: str, rounds: int = 1) -> None:
        """Record that a method made some rounds."""
        self.iterations += rounds
        if method not in self.methods:
            self.methods.append(method)


Method = Callable[[Search], None]
"""Works on a search until its residual meets the goal."""
