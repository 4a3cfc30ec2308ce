"""Step sizes and exploration rates that change with a count of visits, steps or episodes."""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from tabgym.support import checks, interpolation
from tabgym.support.arrays import Floats, Ints, read_only
from tabgym.support.jit import inline

CLOCKS = ("visits", "steps", "episodes")
VISITS, STEPS, EPISODES, CONSTANT = range(4)
POWER_LAW, LINEAR, EXPONENTIAL = range(3)
COUNT, VALUE = range(2)


class Decay(NamedTuple):
    """The schedule `max(start * (1 + (n - 1) / delay) ** -power, floor)`, for n = 1, 2, ...

    Args:
        start: The first value.
        power: How fast it falls. `Decay(power=0.6)` is 1 / n^0.6.
        delay: The value stays near `start` until n is about this large.
        floor: The least value.
        by: What n counts: the "visits" to a state or pair, all "steps", or "episodes".

    Example:
        >>> epsilon = tg.agents.Decay(power=0.5, delay=1000, floor=0.05, by="steps")
    """

    start: float = 1.0
    power: float = 1.0
    delay: float = 1.0
    floor: float = 0.0
    by: str = "visits"


class LinearDecay(NamedTuple):
    """A schedule that moves in a straight line from `start` to `end`, and then stays there.

    Args:
        start: The first value.
        end: The last value.
        duration: How many steps, episodes or visits that takes.
        by: What is counted: all "steps", "episodes", or the "visits" to a state or pair.

    Example:
        >>> epsilon = tg.agents.LinearDecay(1.0, 0.05, duration=400, by="episodes")
    """

    start: float
    end: float
    duration: float
    by: str = "steps"


class ExponentialDecay(NamedTuple):
    """The schedule `max(start * factor ** (n - 1), floor)`, for n = 1, 2, ...

    Args:
        start: The first value.
        factor: What the value is multiplied by each time.
        floor: The least value.
        by: What n counts: "episodes", all "steps", or the "visits" to a state or pair.

    Example:
        >>> epsilon = tg.agents.ExponentialDecay(1.0, 0.99, floor=0.01)
    """

    start: float
    factor: float
    floor: float = 0.0
    by: str = "episodes"


Schedule: TypeAlias = float | str | Decay | LinearDecay | ExponentialDecay
"""A constant, one of the three classes, or "1/t", "1/t^0.8" (any power), "polynomial" or "rescaled-linear"."""

POLYNOMIAL = Decay(power=0.6)
SMALLEST = 1e-300
"""Exponential schedules stop here, since arithmetic on subnormal numbers is very slow."""
OVERSHOOT = 2.0
"""A line is tabulated for this many durations, so that its corner is exact and yet it cannot overflow."""
_NO_TABLE = read_only(np.zeros((0, interpolation.TERMS)))
_UNTIMED = np.zeros(2)


class _RateFields(NamedTuple):
    start: float
    power: float
    """0 for a constant, and the factor of an exponential schedule."""
    delay: float
    floor: float
    """The last value of a linear schedule."""
    shape: int
    clock: int
    now: Floats
    """Unless it goes by visits: the steps or episodes counted so far, and the current value."""
    table: Floats = _NO_TABLE
    """For `interpolate`: the values as a function of n, before the floor is applied."""


class Rate(_RateFields):
    """A checked schedule, as compiled code takes it. The driver advances each one that it finds in the tables.

    Its table follows from its other fields, and is derived again by `_make`, `_replace` and copying.
    """

    __slots__ = ()

    @classmethod
    def _make(cls, fields: Iterable[Any]) -> Self:  # type: ignore[override]
        rate = cls(*fields)
        return cls(*rate[:-1], _NO_TABLE if rate.clock == CONSTANT else _table(rate[:5]))

    def _replace(self, **changes: Any) -> Self:
        rate = super()._replace(**{"now": self.now.copy(), **changes})
        if "now" not in changes:
            counted = rate.now[COUNT] > 0 and rate.clock != CONSTANT
            rate.now[VALUE] = nth_value(rate, rate.now[COUNT] + 1) if counted else rate.start
        return rate

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the table would be writable, which is another type to compiled code."""
        return self._make, (self[:-1],)


def as_rate(name: str, schedule: Schedule, gamma: float, high: float = 1.0) -> Rate:
    """Check a schedule whose values may not exceed `high`."""
    return Rate._make(_checked(name, schedule, gamma, high))


@functools.lru_cache(64)
def _table(numbers: tuple[float, float, float, float, int]) -> Floats:
    rate = Rate(*numbers, VISITS, _UNTIMED)
    return interpolation.tabulate(functools.partial(_formula.py_func, rate))  # type: ignore[attr-defined]


def _checked(name: str, schedule: Schedule, gamma: float, high: float) -> Rate:
    if isinstance(schedule, str):
        schedule = _named(name, schedule, gamma)
    if not isinstance(schedule, Decay | LinearDecay | ExponentialDecay):
        value = checks.number(name, schedule, 0, high)
        return Rate(value, 0.0, 1.0, 0.0, POWER_LAW, CONSTANT, np.array([0, value]))
    start = checks.number(f"{name}.start", schedule.start, 0, high)
    clock = CLOCKS.index(checks.choice(f"{name}.by", schedule.by, CLOCKS))
    now = np.array([0, start])
    if isinstance(schedule, LinearDecay):
        duration = checks.number(f"{name}.duration", schedule.duration, 0, ends="(]")
        return Rate(
            start, 1.0, duration, checks.number(f"{name}.end", schedule.end, 0, high), LINEAR, clock, now
        )
    floor = checks.number(f"{name}.floor", schedule.floor, 0, start)
    if isinstance(schedule, ExponentialDecay):
        factor = checks.number(f"{name}.factor", schedule.factor, 0, 1, ends="(]")
        return Rate(start, factor, 1.0, max(floor, SMALLEST), EXPONENTIAL, clock, now)
    power = checks.number(f"{name}.power", schedule.power, 0)
    delay = checks.number(f"{name}.delay", schedule.delay, 0, ends="(]")
    return Rate(start, power, delay, floor, POWER_LAW, clock if power else CONSTANT, now)


def step_size(alpha: Schedule, gamma: float) -> Rate:
    """Check a schedule of step sizes, and return it in the form that `value_at` takes.

    Args:
        alpha: A number or a schedule that starts in (0, 1].
        gamma: The discount factor, which "rescaled-linear" depends on.
    """
    rate = as_rate("alpha", alpha, gamma)
    checks.number("alpha", rate.start, 0, 1, ends="(]")
    return rate


def _named(name: str, text: str, gamma: float) -> Decay:
    if text == "rescaled-linear":
        # 1 / (1 + (1 - gamma) t) would never fall at gamma = 1.
        return Decay(1 / (2 - gamma), delay=(2 - gamma) / (1 - gamma)) if gamma < 1 else POLYNOMIAL
    if text in ("1/t", "polynomial"):
        return Decay() if text == "1/t" else POLYNOMIAL
    if text.startswith("1/t^") and text[4:].replace(".", "", 1).isdecimal():
        return Decay(power=float(text[4:]))
    named = '"1/t", "1/t^0.8" (any power), "polynomial" or "rescaled-linear"'
    raise ValueError(
        f"{name} must be a number, a Decay, LinearDecay or ExponentialDecay, {named}, not {text!r}"
    )


def timed_rates_in(tables: Any) -> list[Rate]:
    """The schedules that go by steps or episodes, anywhere within nested tuples, each once."""
    if isinstance(tables, Rate):
        return [tables] if tables.clock in (STEPS, EPISODES) else []
    nested = (rate for item in tables if isinstance(item, tuple) for rate in timed_rates_in(item))
    return list({id(rate.now): rate for rate in nested}.values())


def catch_up(rate: Rate, steps: int, episodes: int) -> None:
    """Bring a new schedule to where an agent is."""
    if rate.clock in (STEPS, EPISODES) and (count := steps if rate.clock == STEPS else episodes):
        rate.now[:] = count, nth_value(rate, count + 1)


@inline
def value_at(decay: Any, n: float) -> float:
    """A schedule's value at the n-th visit. One that goes by steps or episodes gives its current value.

    Args:
        decay: What `step_size` returned, or a `Decay` by visits.
        n: The number of the visit, counting from 1.
    """
    if getattr(decay, "clock", VISITS) != VISITS:
        return float(getattr(decay, "now", _UNTIMED)[VALUE])
    # Among the first counts, the table holds only for whole numbers.
    table = getattr(decay, "table", _NO_TABLE)
    tabulated = len(table) and (n >= interpolation.PIECES_PER_OCTAVE or n == int(n) > 0)
    return _clipped(decay, interpolation.interpolate(table, n) if tabulated else _formula(decay, n))


@inline
def nth_value(rate: Rate, n: float) -> float:
    """The n-th value of a schedule that is not constant, whatever it counts."""
    return _clipped(rate, interpolation.interpolate(rate.table, n))


@inline
def _formula(rate: Any, n: float) -> float:
    shape = getattr(rate, "shape", POWER_LAW)
    x = (n - 1) / rate.delay
    if shape == LINEAR:
        return float(rate.start + (rate.floor - rate.start) * min(x, OVERSHOOT))
    if shape == EXPONENTIAL:
        return float(rate.start * math.pow(rate.power, x))
    return float(rate.start * math.pow(1 + x, -rate.power))


@inline
def _clipped(rate: Any, value: float) -> float:
    """A value between the schedule's first and its last."""
    low, high = (rate.floor, rate.start) if rate.floor < rate.start else (rate.start, rate.floor)
    value = value if value > low else low
    return float(value if value < high else high)


@inline
def current(rate: Rate, visits: Ints, entry: Any) -> float:
    """An entry's value at its next visit, without counting one."""
    return nth_value(rate, visits[entry] + 1) if rate.clock == VISITS else float(rate.now[VALUE])


@inline
def visit(rate: Rate, visits: Ints, entry: Any) -> float:
    """An entry's value at this visit, which is counted if the schedule goes by visits."""
    if rate.clock != VISITS:
        return float(rate.now[VALUE])
    visits[entry] += 1
    return nth_value(rate, visits[entry])


@inline
def tick(rate: Rate, episode_ended: bool) -> None:
    """Count one real step."""
    if rate.clock == STEPS or (episode_ended and rate.clock == EPISODES):
        rate.now[COUNT] += 1
        rate.now[VALUE] = nth_value(rate, rate.now[COUNT] + 1)
