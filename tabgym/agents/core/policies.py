"""Reading the policies of many agents at once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tabgym.agents.core.exploration import ranked
from tabgym.agents.core.online import OnlineAgent
from tabgym.agents.core.tabular import greedy_can_loop, has_action_values
from tabgym.mdp.estimation.counts import Counts
from tabgym.planners.greedy import greedy_policy
from tabgym.support.arrays import Array, Floats, Ints, stacked
from tabgym.support.jit import kernel


def stacked_policies(agents: Sequence[Any], estimates: Callable[[], Floats]) -> Array:
    """Each agent's `policy`, for seeds of one configuration. Greedy ones share the cost of each call.

    `estimates` gives their stacked estimates, and is called only if the policies are greedy.
    """
    first = agents[0]
    inherited = getattr(type(first), "policy", None) is OnlineAgent.policy
    if not (inherited and first.target_policy is None and has_action_values(first)):
        return stacked([np.asarray(agent.policy) for agent in agents])
    q = estimates()
    n, n_states, n_actions = q.shape
    if greedy_can_loop(first):
        # The agents' empirical models lie side by side, as the parts of one.
        counts = [agent.counts() for agent in agents]
        model = Counts.joined(counts).frequencies()
        shifts = np.repeat(np.arange(n) * n_states, [len(own.times) for own in counts])
        model = model._replace(next_state=model.next_state + shifts)
        return greedy_policy(q.reshape(-1, n_actions), model, parts=n).reshape(n, n_states)
    actions = np.empty(n * n_states, np.int64)
    _argmax_of_rows(q.reshape(-1, n_actions), actions)
    return actions.reshape(n, n_states)


@kernel
def _argmax_of_rows(table: Floats, found: Ints) -> None:
    """On short rows, NumPy takes four times as long."""
    for row in range(len(table)):
        found[row] = ranked(table, row)[0]
