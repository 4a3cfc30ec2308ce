"""Users' policies and values, checked and put in the form that the kernels read."""

from typing import Any

import numpy as np

from tabgym.mdp.model import MDP
from tabgym.mdp.policies import as_probabilities
from tabgym.planners.core.table import Table, chain_of, first_pairs, make_table, row_counts
from tabgym.support import checks
from tabgym.support.arrays import Array, Floats, Ints, offsets_from_sizes


def checked_policy(mdp: MDP, policy: Any) -> tuple[Array, Floats]:
    """The policy as (S,) actions, or as (S, A) probabilities if it is given so or stochastic; and the latter."""
    if isinstance(policy, np.ndarray) and policy.dtype == np.int64 and policy.shape == (mdp.n_states,):
        # Learners are scored this way thousands of times.
        actions = policy * mdp.has_actions
        if not mdp.aliases and actions.view(np.uint64).max() < mdp.n_actions:
            taken = _one_hot(mdp, actions)
            if np.count_nonzero(taken.view(np.int64)) == np.count_nonzero(mdp.has_actions):
                return actions, taken
    probabilities = as_probabilities(policy, mdp)
    is_table = policy is None or (
        isinstance(policy, np.ndarray | list) and np.shape(policy) == probabilities.shape
    )
    if is_table or (np.count_nonzero(probabilities, axis=1)[~mdp.terminal] > 1).any():
        return probabilities, probabilities
    actions = probabilities.argmax(1)
    return actions, _one_hot(mdp, actions)


def _one_hot(mdp: MDP, actions: Ints) -> Floats:
    """(S, A): 1 for each state's action, if it is available."""
    pairs, taken = np.arange(0, mdp.available.size, mdp.n_actions) + actions, np.zeros(mdp.available.size)
    taken[pairs] = mdp.available.take(pairs)
    return taken.reshape(mdp.available.shape)


def policy_chain(table: Table, policy: Array) -> Table:
    """The chain that (S,) actions or (S, A) probabilities make of a model's table."""
    n, is_dense = len(policy), table.dense and not table.substochastic
    if policy.ndim == 1:
        chain = chain_of(table, first_pairs(table) + policy)
        return chain._replace(dense=True) if is_dense and len(chain.to) == n * n else chain
    states, pairs = np.arange(n + 1), np.flatnonzero(policy)
    shares, firsts = policy.ravel()[pairs], offsets_from_sizes(np.count_nonzero(policy, axis=1))
    reward = np.bincount(pairs // policy.shape[1], shares * table.reward[pairs], n).astype(float, copy=False)
    if is_dense:  # the actions' rows are added up, so that the chain is dense too
        import scipy.sparse as sp

        matrix = table.weight.reshape(-1, n)
        mixing = sp.csr_array((shares, table.offsets.view(np.int64)[pairs] // n, firsts), (n, len(matrix)))
        chain = make_table(
            states, n * states, table.to[: n * n], (mixing @ matrix).ravel(), reward, table.gamma, False
        )
        return chain._replace(dense=True)
    rows = chain_of(table, pairs)
    weight = rows.weight * np.repeat(shares, row_counts(rows))
    return make_table(states, rows.offsets[firsts], rows.to, weight, reward, table.gamma, table.substochastic)


def checked_values(mdp: MDP, name: str, values: Any) -> Floats:
    """A copy of (S,) values, or of one number for all states, with 0 in terminal states. None is 0."""
    given = checks.finite(name, 0 if values is None else values)
    if given.shape not in ((), (mdp.n_states,)):
        raise ValueError(f"{name} has shape {given.shape}, but there are {mdp.n_states} states")
    return np.where(mdp.terminal, 0.0, given)
