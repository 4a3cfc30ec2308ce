"""Do the control agents learn every catalogue problem with their default settings?

It prints the median over seeds of the start value that the greedy policy loses, as a percentage of the optimal
start value's size. Where that value is near 0, 5% stands for a loss of 0.01. A star marks a loss above 5%.

    python benchmarks/defaults.py                            # Q-learning
    python benchmarks/defaults.py sarsa dyna-q --seeds 5
    python benchmarks/defaults.py all                        # about 15 minutes on two cores
"""

import argparse

import gymnasium as gym
import pandas as pd

import tabgym as tg
from tabgym.agents.catalogue import AGENTS

CONTROL = [
    *(
        "q-learning",
        "double-q-learning",
        "q-lambda",
        "sarsa",
        "expected-sarsa",
        "sarsa-lambda",
        "n-step-sarsa",
    ),
    *("monte-carlo-control", "dyna-q", "dyna-q-plus", "prioritised-sweeping"),
    *("reinforce", "actor-critic", "natural-actor-critic"),
]
NEAR_ZERO = 0.01


def median_loss(agent: str, problem: str, steps: int, seeds: int) -> float:
    """In percent."""
    env = gym.make(f"tabgym/{tg.problems.CATALOGUE[problem].env_name}-v0")
    best = abs(tg.planners.solve(env.unwrapped.mdp).start_value)
    result = tg.run(
        getattr(tg.agents, AGENTS[agent][0]), env, steps, seeds, metrics=["policy/loss"], points=1
    )
    return 100 * result.curves["policy/loss"].median() / (best if best > NEAR_ZERO else 0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "agents", nargs="*", default=["q-learning"], help=f"all, or any of: {' '.join(CONTROL)}"
    )
    parser.add_argument("--problems", nargs="+", default=list(tg.problems.CATALOGUE))
    parser.add_argument("--steps", type=float, default=1e7)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    table = pd.DataFrame(index=options.problems)
    for agent in CONTROL if options.agents == ["all"] else options.agents:
        table[agent] = [median_loss(agent, name, int(options.steps), options.seeds) for name in table.index]
    print(table.to_string(float_format=lambda loss: f"{loss:.1f}{'*' if loss > 5 else ' '}"))


if __name__ == "__main__":
    main()
