"""What do `tg.run`'s default metrics and bounds cost on larger models, beside learning without any?

Names as arguments select models. Building the model is not timed.
"""

import sys
from functools import partial

from slow_mixing import cost_grid, three_queues
from timing import best_time

import tabgym as tg

STEPS = 2**20
MODELS = {
    "garnet": (lambda: tg.problems.garnet(1000, 4, 5, gamma=0.99), 8),
    "car_rental": (tg.problems.car_rental, 8),
    "grid50, gamma 1": (lambda: cost_grid(50, 1), 8),
    "grid350": (lambda: cost_grid(350, 0.99), 1),
    "queues": (three_queues, 1),
    "grid300, gamma 1": (lambda: cost_grid(300, 1), 1),
}

for name in sys.argv[1:] or MODELS:
    build, seeds = MODELS[name]
    mdp = build()
    run = partial(tg.run, tg.agents.QLearning, mdp, STEPS, seeds, progress_bar=False)
    default, none = (best_time(partial(run, metrics=metrics), repeats=1)[0] for metrics in (None, []))
    print(
        f"{name:<18} {mdp.n_states:>8,} states, {seeds} x {STEPS:,}: all metrics {default:6.2f} s, none {none:6.2f} s",
        flush=True,
    )
