"""Policies in all their forms, converted to (S, A) probabilities and checked against the available actions."""

import inspect
import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tabgym.mdp import labels, observations
from tabgym.support import checks
from tabgym.support.arrays import Bools, Floats, Ints

PREDICTION_BATCH = 1024
PROBED_STATES = 10_000


def as_probabilities(policy: Any, mdp: Any) -> Floats:
    """A policy in any form as (S, A) probabilities.

    Args:
        policy: None for uniform play; (S,) actions or (S, A) probabilities; a dict, Series or DataFrame by
            state name; a function of a state's name; a `Solution`; or an agent, ours or Stable-Baselines3's.
            By name, a choice is an action's name or a dict of probabilities by action name.
        mdp: The model, or anything else that has its `available`, `state_names` and `action_names`.
    """
    if is_agent(policy):
        policy = _agent_policy(policy, mdp)
    elif hasattr(policy, "policy") and not hasattr(policy, "items"):
        policy = _solution_policy(policy, mdp)
    if callable(policy):
        choose = by_state_index(policy, mdp)
        states = np.flatnonzero(_needs_choice(mdp)).tolist()
        policy = _from_choices(((state, choose(state)) for state in states), mdp)
    elif hasattr(policy, "items"):
        find = finder("state", mdp.state_names)
        named = choices_by_name(policy)
        if not isinstance(policy, Mapping) and _is_positional(list(named), mdp):
            find = int
        policy = _from_choices(((find(state), choice) for state, choice in named.items()), mdp)
    elif _lists_names(policy, len(mdp.available)):
        policy = _from_choices(enumerate(policy), mdp)
    if policy is not None and getattr(mdp, "base", None):
        policy = _by_time(checks.floats("policy", policy), mdp)
    table = policy_probabilities(policy, mdp.available, getattr(mdp, "name_pair", None))
    return table[shown_states(mdp)] if getattr(mdp, "aliases", None) else table


def shown_states(mdp: Any) -> Ints:
    """(S,): the state that a policy sees in each state, which is that state unless it has an alias."""
    shown = np.arange(len(mdp.available))
    aliases = getattr(mdp, "aliases", {})
    shown[list(aliases)] = list(aliases.values())
    return shown


def by_state_index(function: Callable[[Any], Any], mdp: Any) -> Callable[[int], Any]:
    """A function policy as a function from a state's index to a choice by name.

    The function takes and gives names, unless it only makes sense as a function of indices. That is decided once,
    from its answers across the states, so that it means the same to every caller and in every state.
    """
    states, actions, shown = mdp.state_names, mdp.action_names, shown_states(mdp).tolist()

    def by_name(state: int) -> Any:
        return function(states[shown[state]])

    def by_index(state: int) -> Any:
        return actions[
            checks.integer("action", np.asarray(function(shown[state]))[()] + 0, 0, len(actions) - 1)
        ]

    if _are_indices(states) and (_are_indices(actions) or not _has_numbers(actions)):
        return by_name
    named = _answers(by_name, mdp)
    # Names that are no numbers never equal an index, so a function that compares indices gives one answer.
    may_be_blind = len(set(named)) == 1 and not _has_numbers(states)
    if None not in named and not may_be_blind:
        return by_name
    indexed = _answers(by_index, mdp)
    fewer_faults = indexed.count(None) < named.count(None)
    varies = len(set(indexed) - {None}) > 1
    if None not in named:
        return by_index if varies and None not in indexed else by_name
    return by_index if fewer_faults and (varies or set(named) == {None}) else by_name


def _answers(choose: Callable[[int], Any], mdp: Any) -> list[bytes | None]:
    """A function's choices in states throughout the model, with None where it gives no available action."""
    states = np.flatnonzero(_needs_choice(mdp))
    find = finder("action", mdp.action_names)
    answers: list[bytes | None] = []
    for state in states[:: 1 + len(states) // PROBED_STATES].tolist():
        try:
            row = choice_probabilities(choose(state), find, len(mdp.action_names))
        except (AttributeError, LookupError, TypeError, ValueError):
            answers.append(None)
        else:
            answers.append(None if row[~mdp.available[state]].any() else row.tobytes())
    return answers


def _are_indices(names: Sequence[Hashable]) -> bool:
    return all(name == index for index, name in enumerate(names))


def _has_numbers(names: Sequence[Hashable]) -> bool:
    return any(isinstance(name, numbers.Number) for name in names)


def policy_probabilities(
    policy: Any, available: Bools, name_pair: Callable[[int], str] | None = None
) -> Floats:
    """(S,) actions or (S, A) probabilities as the latter; `None` is uniform over the available actions.

    What a policy says about a state without actions is ignored, and such a row comes back as zeros.
    """
    n_states, n_actions = available.shape
    n_available = available.sum(1, keepdims=True)
    if policy is None:
        uniform: Floats = available / np.maximum(n_available, 1)
        return uniform
    given = checks.floats("policy", policy)
    if given.shape == (n_states,):
        actions = checks.indices("policy", np.where(n_available[:, 0] > 0, policy, 0), n_actions)
        table: Floats = (actions[:, None] == np.arange(n_actions)).astype(float)
    elif given.shape == (n_states, n_actions):
        rows = np.where(n_available > 0, given, 1 / n_actions)
        table = checks.distributions("policy", rows, describe=lambda row: f"the policy in state {row[0]}")
    else:
        shapes = f"({n_states},) actions or ({n_states}, {n_actions}) probabilities"
        raise ValueError(f"policy has shape {given.shape}, but must be {shapes}")
    table *= n_available > 0
    if (bad := (table > 0) & ~available).any():
        state, action = checks.first(bad)
        names = f" ({name_pair(int(bad.argmax()))})" if name_pair else ""
        raise ValueError(f"the policy takes action {action} in state {state}, where it is unavailable{names}")
    return table


def is_agent(policy: Any) -> bool:
    """Whether a policy is an object with Stable-Baselines3's `predict`."""
    return callable(getattr(type(policy), "predict", None)) or "predict" in getattr(policy, "__dict__", ())


def choices_by_name(policy: Any) -> dict[Hashable, Any]:
    """A dict, Series or DataFrame as a dict. A DataFrame has the column `action`, or one column per action."""
    if hasattr(policy, "columns"):
        policy = policy.set_index("state") if "state" in policy.columns else policy
        if "action" not in policy.columns:
            rows = policy.drop(columns=["value", "cost"], errors="ignore").fillna(0).to_dict("records")
            return _distinct(zip(policy.index, rows, strict=True))
        policy = policy["action"]
    return _distinct(policy.items())


def choice_probabilities(choice: Any, action_index: Callable[[Any], int], n_actions: int) -> Floats:
    """(A,): an action, a dict of probabilities by action, or a list of probabilities, as the last."""
    row = np.zeros(n_actions)
    if hasattr(choice, "items"):
        for action, probability in choice.items():
            row[action_index(action)] += probability
    elif isinstance(choice, list | np.ndarray) and np.shape(choice) == (n_actions,):
        row[:] = choice
    else:
        row[action_index(choice)] = 1
    return row


def _distinct(items: Iterable[tuple[Hashable, Any]]) -> dict[Hashable, Any]:
    named: dict[Hashable, Any] = {}
    for state, choice in items:
        if state in named:
            raise ValueError(f"the policy lists the state {state!r} more than once")
        named[state] = choice
    return named


def finder(kind: str, names: Sequence[Hashable]) -> Callable[[Any], int]:
    """A look-up by name, by the name's text (which is what a CSV file keeps), or by index."""
    indices: dict[Hashable, int] = {
        f"'{name}": index for index, name in enumerate(names)
    }  # as spreadsheet text
    indices.update({str(name): index for index, name in enumerate(names)})
    indices.update({name: index for index, name in enumerate(names)})

    def find(label: Any) -> int:
        label = labels.plain(label) if np.ndim(label) == 0 or isinstance(label, tuple) else tuple(label)
        return indices[label] if label in indices else labels.index_of(kind, label, names)

    return find


def _lists_names(policy: Any, n_states: int) -> bool:
    """Whether a policy is a list of actions' names, in the order of the states."""
    if isinstance(policy, np.ndarray) and (policy.dtype.kind not in "UO" or policy.ndim != 1):
        return False
    is_list = isinstance(policy, list | tuple | np.ndarray) and len(policy) == n_states
    return is_list and any(isinstance(choice, str) for choice in policy)


def _needs_choice(mdp: Any) -> Bools:
    needed: Bools = mdp.available.any(1) & ~np.asarray(getattr(mdp, "terminal", False))
    needed[list(getattr(mdp, "aliases", ()))] = False
    return needed


def _is_positional(index: list[Hashable], mdp: Any) -> bool:
    """Whether a pandas index is the default one, and not the states' names."""
    return index == list(range(len(mdp.available))) and set(index) != set(mdp.state_names)


def _from_choices(choices: Iterable[tuple[int, Any]], mdp: Any) -> Floats:
    table = policy_probabilities(None, mdp.available)
    needed = _needs_choice(mdp)
    missing = needed & (mdp.available.sum(1) > 1)
    find = finder("action", mdp.action_names)
    for state, choice in choices:
        if not needed[state]:
            continue
        try:
            table[state] = choice_probabilities(choice, find, table.shape[1])
            if hasattr(choice, "items") and abs((total := table[state].sum()) - 1) > 1e-3:
                raise ValueError(f"it sums to {total:g}, but probabilities must sum to 1")
        except (TypeError, ValueError) as cause:
            raise ValueError(f"the policy in state {mdp.state_names[state]!r}: {cause}") from None
        missing[state] = False
    if missing.any():
        more = f", nor in {missing.sum() - 1:,} more" if missing.sum() > 1 else ""
        raise ValueError(f"the policy gives no action in state {mdp.state_names[missing.argmax()]!r}{more}")
    return table


def _solution_policy(solution: Any, mdp: Any) -> Any:
    """A solution's policy; by name if it was planned on a model whose names differ."""
    source, policy = getattr(solution, "mdp", None), solution.policy
    if source is None or source is mdp or source is getattr(mdp, "base", None):
        return policy
    if (base := getattr(mdp, "base", None)) and not getattr(source, "horizon", None):
        is_stationary = np.ndim(solution.v) == 1
        return as_probabilities(solution, base) if is_stationary else policy
    if (source.state_names, source.action_names) == (mdp.state_names, mdp.action_names):
        return policy
    known = set(mdp.state_names)
    unrelated = known.isdisjoint(source.state_names) or set(mdp.action_names).isdisjoint(source.action_names)
    if unrelated and source.available.shape == mdp.available.shape:
        return policy
    return {state: choice for state, choice in named_choices(policy, source).items() if state in known}


def named_choices(policy: Any, mdp: Any) -> dict[Hashable, dict[Hashable, float]]:
    """An array policy as probabilities by action name, for the name of each state that has actions."""
    table = policy_probabilities(policy, mdp.available)
    named: dict[Hashable, dict[Hashable, float]] = {}
    for state, action in np.argwhere(table).tolist():
        named.setdefault(mdp.state_names[state], {})[mdp.action_names[action]] = table[state, action]
    return named


def _agent_policy(agent: Any, mdp: Any) -> Any:
    """What an agent does in each of the model's states."""
    table = getattr(agent, "policy", None)
    if not isinstance(table, np.ndarray):
        return _first_if_unavailable(_predicted(agent, mdp), mdp.available)
    if (rows := _rows_in_agent(agent, mdp)) is None:
        return table
    if table.ndim == 1:
        return _first_if_unavailable(np.where(rows < 0, 0, table[rows]), mdp.available)
    return np.where(rows[:, None] < 0, policy_probabilities(None, mdp.available), table[rows])


def _rows_in_agent(agent: Any, mdp: Any) -> Ints | None:
    """A tabular agent's number for each state, or -1 if it has none; None where it numbers them as the model does."""
    from tabgym.mdp.numbering import in_order, numbering_of, observation_reader  # these import Gymnasium

    env: Any = getattr(agent, "env", None)
    shown, numbering = getattr(mdp, "observations", None), numbering_of(env)
    if numbering is None and (shown is None or env is None or hasattr(env.unwrapped, "mdp")):
        return None
    space = (env if numbering is None else numbering.env).observation_space
    states = range(len(mdp.available))
    if shown is None:
        shown = in_order(space, mdp).element(np.array(states))
    find = observation_reader(space, numbering)
    rows = (find(observations.take(shown, state)) for state in states)
    return np.array([-1 if row is None else row for row in rows])


def _predicted(agent: Any, mdp: Any) -> Ints:
    """The actions that `predict` gives, for the states' observations if the model has them, or for their indices."""
    shown = getattr(mdp, "observations", None)
    states = np.arange(len(mdp.available))
    space = getattr(agent, "observation_space", None)
    if getattr(space, "shape", None) == () and getattr(space, "n", None) == len(states):
        shown = None
    actions = []
    for batch in np.array_split(states, 1 + len(states) // PREDICTION_BATCH):
        seen = batch if shown is None else observations.take(shown, batch)
        allowed = mdp.available[batch] | ~mdp.available[batch].any(1, keepdims=True)
        masks = {"action_masks": allowed} if takes(agent.predict, "action_masks") else {}
        actions.append(np.ravel(agent.predict(seen, deterministic=True, **masks)[0]))
    return checks.indices("the agent's actions", np.concatenate(actions), mdp.available.shape[1])


def _first_if_unavailable(actions: Ints, available: Bools) -> Ints:
    """An env performs the first available action in place of an unavailable one."""
    return np.where(available[np.arange(len(actions)), actions], actions, available.argmax(1))


def takes(function: Callable[..., Any], keyword: str) -> bool:
    """Whether a function has a parameter of this name."""
    return keyword in inspect.signature(function).parameters


def _by_time(policy: Floats, mdp: Any) -> Floats:
    """A policy of a finite-horizon model that is given by time and state, or by its base's states alone."""
    horizon, (n_states, n_actions) = mdp.horizon, mdp.base.available.shape
    if policy.shape in ((mdp.n_states,), mdp.available.shape):
        return policy
    # Where H = S = A, a table of actions by time is told from one of probabilities by its rows' sums.
    is_stationary = policy.shape == (n_states, n_actions) and np.allclose(
        policy[mdp.base.has_actions].sum(1), 1
    )
    if policy.shape in ((horizon, n_states), (horizon, n_states, n_actions)) and not is_stationary:
        return policy.reshape(mdp.n_states, *policy.shape[2:])
    if policy.shape in ((n_states,), (n_states, n_actions)):
        return np.concatenate([policy] * horizon)
    return policy
