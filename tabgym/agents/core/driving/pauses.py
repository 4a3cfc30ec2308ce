"""What an online agent does in Python between two stretches of steps: replanning and deflating."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tabgym.agents.core.driving.loops import PAUSED
from tabgym.agents.core.free_loops import deflate, may_have_free_loops, until_deflation

if TYPE_CHECKING:
    from tabgym.agents.core.online import OnlineAgent

DEFLATION_UNIT = 1024
"""Deflations fall on multiples of this many steps."""


def needs_deflation(agent: OnlineAgent) -> bool:
    """Whether the agent pauses now and then to lower its values on loops without rewards."""
    return agent.deflates and may_have_free_loops(agent)


def steps_before_pause(agent: OnlineAgent, limit: int) -> int:
    """How many of `limit` steps can be taken in one go."""
    if not needs_deflation(agent):
        return limit
    units, rest = divmod(agent.steps, DEFLATION_UNIT)
    return min(limit, until_deflation(units) * DEFLATION_UNIT - rest)


def after_steps(agent: OnlineAgent, status: int) -> None:
    """Replan if the status of the last step asks for it, and deflate if that is due."""
    if status & PAUSED:
        agent.replan()
    units, rest = divmod(agent.steps, DEFLATION_UNIT)
    if not rest and until_deflation(units - 1) == 1 and needs_deflation(agent):
        deflate(agent, agent.tables.q)
