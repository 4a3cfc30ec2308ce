"""Models that mix slowly, on which evaluating a policy is costly."""

import numpy as np

import tabgym as tg


def cost_grid(side, gamma):
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    return tg.problems.gridworld(rows, slip=0.1, step_reward=-1, gamma=gamma)


def three_queues(size=50):
    """Jobs arrive at two queues, and those of the first go on to a third. An action serves one queue."""

    def outcomes(state, action):
        x, y, z = state
        moved, cost = (action == 0) & (x > 0), -(x + y + z) / size
        served = x - moved, y - ((action == 1) & (y > 0)), np.clip(z + moved - 2 * (action == 2), 0, size - 1)
        arrivals = (np.minimum(x + 1, size - 1), y, z), (x, np.minimum(y + 1, size - 1), z)
        return [(0.3, arrivals[0], cost), (0.2, arrivals[1], cost), (0.5, served, cost)]

    return tg.MDP.from_vectorized(outcomes, states=(size,) * 3, actions=3, gamma=0.99)
