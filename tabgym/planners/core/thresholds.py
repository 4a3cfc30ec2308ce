"""The thresholds by which `solve` chooses and changes its method, each with its reason.

They affect speed only, because every answer is certified afterwards. Work is counted in operations and never
in seconds, so the same model always gives the same answer.
"""

# The first method (auto/solve.py)

FEW_STATES = 64
"""Up to this size an exact policy evaluation costs less than a call from Python, and nothing else need compile."""

FEW_UNDISCOUNTED_STATES = 128
"""Up to this size, solving by components saves a millisecond and would take several seconds to compile."""

FEW_UNDISCOUNTED_STATES_ONCE = 2000
"""The same for the one solve of a run, where a few more milliseconds go unnoticed."""

SOURCE_SHARE = 1 / 8
"""The wavefront needs a direction, so it goes first only if at most this share of the states earns reward."""

NARROW_BAND = 2
"""On a band this wide, an exact policy evaluation costs no more than a short rollout."""

ROWS_PER_THREAD = 10**6
"""A sweep gets one thread per this many outcomes, which take several times as long as starting the thread."""

PATH_VISITS = 8
"""Bellman-Ford gives way after this many visits per state, which means that value is circling a paying cycle."""

# Modified policy iteration (auto/rollouts.py, linalg/relaxation.py)

SLOW_RATE = 0.93
"""Sweeps that shrink the error by less than this factor each lose to a linear solver."""

ROLLOUT_REDUCTION = 0.2
"""A rollout reduces the residual by this factor; more would be wasted on a policy that is about to change."""

SLOW_ROUNDS = 6
"""Early rounds often fail to halve the residual. This many, plus half of all rounds, are tolerated."""

# Policy iteration in turn with the wavefront (auto/alternation.py)

FIRST_ROUNDS = 16
"""Policy iteration seldom needs more rounds, unless it is moving along a path one state per round."""

EVALUATION_REDUCTION = 0.03
"""An early policy evaluation stops once it has reduced the residual by this factor."""

WAVE_SWEEPS = 96, 2000
"""The least and most sweeps that the wavefront gets per turn. In between, it gets what factoring would cost."""

WAVE_ROLLOUT = 4
"""Passes over the greedy actions after each full one, and layers admitted before it. They cost a quarter as much."""

# Policy evaluation (linalg/)

RELAXATION_STATES = 64
"""A stochastic chain tries sweeps above this size, since MacQueen's shift makes them converge as it mixes."""

RELAXATION_ENTRIES = 20_000
"""A substochastic chain has no such shift, so it tries sweeps only above this many entries."""

FILL_PER_ENTRY, LEAST_FILL, MOST_FILL = 100, 10**6, 4 * 10**8
"""Elimination's budget of operations: about 100 sweeps, at least a millisecond and at most about a second."""

FEW_CHAIN_STATES = 2000
"""Up to this size elimination may spend its whole budget, because the other methods take seconds to compile."""

STATE_ALLOWANCE, ENTRY_ALLOWANCE = 100, 14
"""The budget of a larger chain, per state and per entry: about a third of what nested dissection would cost."""

FILL_ADVANCE = 0.1
"""Its largest component gets this share at once and the rest state by state, so that a failure comes early."""

KRYLOV_RATE = 0.8
"""`SLOW_RATE` for a larger chain without MacQueen's shift: BiCGSTAB gains a digit in the time of ten sweeps."""

STEPS_PER_DIGIT = 0.5
"""BiCGSTAB gains a digit in about this many steps times the square root of 1 / (1 - gamma), as measured on grids."""

STEPS_PER_LEVEL, LEAST_STEPS = 2, 10
"""At any gamma it takes about this many steps per level of a breadth-first search, and this many more."""

MOST_STEPS, RETRY_STEPS = 20_000, 3000
"""BiCGSTAB stops at the first number. Once it has failed, it is only tried where factoring costs the second."""

LEAF_STATES = 16
"""Nested dissection leaves parts of this size whole: cutting them costs more than the fill that it saves."""

HUB_DEGREE = 10
"""A state with this many times the mean number of neighbours, such as the start of a cliff walk, is a hub."""

# The wavefront at gamma = 1 (auto/step_costs.py)

UNDO_STEPS, UNDONE_WALKS = 8, 6
"""The wave goes first if this many of `WALKS` return so soon. Protocols, whose components are small, have fewer."""

TRIAL_SWEEPS, PATH_SWEEPS = 4, 128
"""The wave's first budget, which doubles, and its last. Solving a large component takes about as long as the last.

It gives up sooner if its states have not risen halfway from the floor, as where moves are as good as random.
"""

# The graph analysis at gamma = 1 (undiscounted/optimum.py, undiscounted/reachability.py)

WALKS, WALK_STEPS, RETURNING_WALKS = 16, 64, 2
"""The analysis goes first if some walks return. Where cycles are rare, it takes longer than solving does."""

ALMOST_SURE_ROUNDS = 16
"""Finding the states that are sure to win takes a few searches, but may take one per state; then it is left."""

# One strongly connected component at gamma = 1 (undiscounted/component.py)

COMPONENT_SWEEPS = 16
"""Sweeps after each evaluation carry an improvement along a path. They stop sooner if no action changes."""

COMPONENT_ROUNDS = 200
"""A component that needs more evaluations is left to policy iteration on the whole model, which starts better."""

CHEAP_FILL = 8
"""Elimination within this many operations per entry beats Gauss-Seidel sweeps even from a good guess."""

EVALUATION_SWEEPS = 1000
"""If Gauss-Seidel needs more sweeps than this to evaluate a policy, elimination, BiCGSTAB or LU wins."""
