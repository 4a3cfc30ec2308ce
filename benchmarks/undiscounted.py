"""`solve` at gamma = 1 against the faster of Storm's two sound methods. Needs stormpy.

    python benchmarks/undiscounted.py                                     the models below
    python benchmarks/undiscounted.py FILE CONSTANTS QUERY [FILE ...]     models in PRISM's language

For example: consensus.4.prism K=4 'R{"steps"}min=? [ F "finished" ]'. Models are built outside the clock. Storm
works to its default relative precision of 1e-6, for the start state only; `solve` certifies 1e-6 in every state.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import stormpy
from timing import best_time, report

import tabgym as tg
from tabgym.mdp.outcomes import group_by_pair

RETRANSMISSION = """mdp
const int N; const int TRIES;
module sender
  sent: [0..N]; tries: [0..TRIES]; wait: [0..8];
  [] sent<N & wait>0 -> (wait'=wait-1);
  [] sent<N & wait=0 & tries<TRIES -> 0.7: (sent'=sent+1) & (tries'=0) + 0.3: (tries'=tries+1) & (wait'=2);
  [] sent<N & wait=0 & tries<TRIES -> 0.9: (sent'=sent+1) & (tries'=0) + 0.1: (tries'=tries+1) & (wait'=8);
endmodule
rewards "time" true: 1; endrewards
"""
RACE = """mdp
const int K;
global lead: [0..2*K] init K;
module one
  x: [0..2];
  [] x=0 -> 0.5: (x'=1) + 0.5: (x'=2);
  [] x=1 & lead>0 -> (x'=0) & (lead'=lead-1);
  [] x=2 & lead<2*K -> (x'=0) & (lead'=lead+1);
endmodule
module two = one[x=y] endmodule
module three = one[x=z] endmodule
module four = one[x=w] endmodule
rewards "steps" true: 1; endrewards
"""
GRID = """mdp
const int N;
module robot
  x: [0..N]; y: [0..N];
  [] true -> 0.8: (x'=min(x+1,N)) + 0.1: (y'=min(y+1,N)) + 0.1: (y'=max(y-1,0));
  [] true -> 0.8: (x'=max(x-1,0)) + 0.1: (y'=min(y+1,N)) + 0.1: (y'=max(y-1,0));
  [] true -> 0.8: (y'=min(y+1,N)) + 0.1: (x'=min(x+1,N)) + 0.1: (x'=max(x-1,0));
  [] true -> 0.8: (y'=max(y-1,0)) + 0.1: (x'=min(x+1,N)) + 0.1: (x'=max(x-1,0));
endmodule
rewards "steps" true: 1; endrewards
"""
MODELS = {
    "retransmission, time": (RETRANSMISSION, "N=2000,TRIES=6", 'R{"time"}min=? [ F sent=N | tries=TRIES ]'),
    "retransmission, success": (RETRANSMISSION, "N=2000,TRIES=6", "Pmax=? [ F sent=N ]"),
    "race, steps": (RACE, "K=30", 'R{"steps"}min=? [ F lead=0 | lead=2*K ]'),
    "race, winning": (RACE, "K=30", "Pmax=? [ lead<2*K U lead=0 ]"),
    "slippery grid, steps": (GRID, "N=150", 'R{"steps"}min=? [ F x=N & y=N ]'),
    "small slippery grid, steps": (GRID, "N=40", 'R{"steps"}min=? [ F x=N & y=N ]'),
    "slippery grid, reaching": (GRID, "N=100", "Pmax=? [ F x=N & y=N ]"),
    "slippery grid, safety": (GRID, "N=60", "Pmax=? [ mod(3*x+y*y,7)!=3 U x=N & y=N ]"),
}


def load(path, constants, query):
    """The model as an MDP, the sign of its values, and Storm's solvers as functions of no arguments.

    A minimum becomes a maximum of negated rewards, and a probability becomes the reward 1 on reaching the goal.
    """
    program = stormpy.parse_prism_program(str(path))
    if constants:
        program = stormpy.instantiate_constants(program, constants)[0]
    asked = stormpy.parse_properties(query, program)
    model, formula = stormpy.build_model(program, asked), asked[0].get_raw_formula()
    matrix, start = model.transition_matrix, int(model.initial_states[0])

    def holds(condition):
        mask = np.zeros(model.nr_states, bool)
        mask[list(stormpy.model_checking(model, condition).get_truth_values_vector())] = True
        return mask

    first_row = np.array(getattr(model, "nondeterministic_choice_indices", range(model.nr_states + 1)))
    row = np.repeat(np.arange(matrix.nr_rows), [len(matrix.get_row(r)) for r in range(matrix.nr_rows)])
    state = np.repeat(np.arange(model.nr_states), np.diff(first_row))[row]
    entries = np.array([(entry.column, entry.value) for entry in matrix])
    next_state = entries[:, 0].astype(int)

    until = hasattr(formula.subformula, "right_subformula")
    goal = holds(formula.subformula.right_subformula if until else formula.subformula.subformula)
    ended = goal | ~holds(formula.subformula.left_subformula) if until else goal
    if formula.is_probability_operator_formula:
        reward = 1.0 * goal[next_state]
    else:
        paid, reward = model.reward_models[formula.reward_name], np.zeros(len(row))
        if paid.has_state_rewards:
            reward += np.array(paid.state_rewards)[state]
        if paid.has_state_action_rewards:
            reward += np.array(paid.state_action_rewards)[row]
    sign = -1 if "min" in query.split("=")[0] else 1
    columns = state, row - first_row[state], next_state, entries[:, 1], sign * reward
    size = model.nr_states, int(np.diff(first_row).max())
    outcomes = group_by_pair(*size, *(column[~ended[state]] for column in columns))

    def solver(method):
        settings = stormpy.Environment()
        settings.solver().force_soundness = True
        settings.solver().min_max().method = getattr(stormpy.environments.MinMaxMethod, method)
        options = {"only_initial_states": True, "environment": settings}
        return lambda: stormpy.model_checking(model, asked[0], **options).get_value(start)

    solvers = {
        "Storm optimistic": solver("OPTIMISTIC_VALUE_ITERATION"),
        "Storm topological": solver("TOPOLOGICAL"),
    }
    return tg.MDP(*size, outcomes, gamma=1, start=start), sign, solvers


def compare(name, path, constants, query):
    """Print one row, and return how many times faster tabgym is."""
    mdp, sign, solvers = load(path, constants, query)
    ours, solution = best_time(lambda: tg.planners.solve(mdp))
    theirs, value, peer = min((*best_time(work, repeats=2), peer) for peer, work in solvers.items())
    np.testing.assert_allclose(sign * solution.start_value, value, rtol=1e-5, atol=1e-6)
    report(f"{name}, {mdp.n_states:,} states", ours, peer, theirs)
    return theirs / ours


def main(arguments):
    jobs = [(Path(arguments[i]).name, *arguments[i : i + 3]) for i in range(0, len(arguments), 3)]
    with tempfile.TemporaryDirectory() as folder:
        for name, (text, constants, query) in ({} if jobs else MODELS).items():
            path = Path(folder, f"{len(jobs)}.prism")
            path.write_text(text)
            jobs.append((name, path, constants, query))
        ratios = [compare(*job) for job in jobs]
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")


if __name__ == "__main__":
    main(sys.argv[1:])
