"""What the learners of a policy's values over linear features share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import scipy.sparse as sp

from tabgym.agents.core.schedules import Rate, Schedule, as_rate
from tabgym.agents.prediction.features import (
    Features,
    by_state,
    drop_faded,
    live_features,
    longest_square,
    peaks,
    unit_scale,
)
from tabgym.agents.prediction.off_policy import OffPolicyEvaluator
from tabgym.inference.projection import are_disjoint, checked_features, feature_table
from tabgym.inference.regression.whitening import row_whitener
from tabgym.support import checks
from tabgym.support.arrays import Array, Floats, Ints
from tabgym.support.categorical import Categorical, from_rows

NEGLIGIBLE = 1e-20
"""A trace is dropped below this share of the least feature's peak, so that few of many sparse features have one."""


class Tables(NamedTuple):
    """The features, their trace and the policy. What an algorithm learns is its `memory`."""

    phi: Features
    trace: Floats
    live: Ints | None
    least_trace: float
    gamma: float
    lam: float
    ratios: Floats
    policy: Categorical
    actions: Ints
    memory: Any


class LinearPredictionAgent(OffPolicyEvaluator):
    """An online learner of a policy's values as `features @ weights`.

    Its limit is `tg.planners.projected_fixed_point`, which gives the true values if the features can express them.

    Args:
        features: An (S, d) table with each state's features, dense or sparse; one-hot by default.
        lam: The traces decay by gamma * lam per step.
    """

    tables: Tables

    def __init__(
        self,
        env: gym.Env[Any, Any],
        policy: Any = None,
        *,
        features: Any = None,
        lam: float = 0.8,
        **options: Any,
    ) -> None:
        super().__init__(env, policy, **options)
        n_states, lam = self.task.n_states, checks.number("lam", lam, 0, 1)
        self.features = checked_features(sp.eye_array(n_states) if features is None else features, n_states)
        choices, actions = from_rows(self.behaviour_policy)
        self.tables = Tables(
            **_feature_tables(self.features, np.zeros(self.features.shape[1])),
            gamma=self.gamma,
            lam=lam,
            ratios=self.ratios,
            policy=choices,
            actions=actions,
            memory=0,
        )

    @property
    def weights(self) -> Floats:
        """(d,): the weight of each feature."""
        raise NotImplementedError

    @property
    def estimate(self) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):  # `check_divergence` reports it
            return np.where(self.task.terminal, 0.0, self.features @ self.weights)

    def forget_episode(self) -> None:
        self.tables.trace[:] = 0
        drop_faded(self.tables.trace, self.tables.live)

    def restore_state(self, stored: Mapping[str, Array]) -> None:
        # These two follow from the rest, and older files lack them.
        t = self.tables
        derived: dict[str, Any] = {"tables.live": t.live, "tables.least_trace": np.array(t.least_trace)}
        super().restore_state({**stored, **derived})
        self.tables = self.tables._replace(live=live_features(t.phi, self.tables.trace))


class IncrementalLinearAgent(LinearPredictionAgent):
    """A linear agent that moves its weights in small steps. Its memory holds them as `w`.

    Args:
        normalise: Whether to scale the features to equal peaks, so that no state's feature vector is longer than
            1 and their units do not matter. Dense features are first made orthogonal, so their correlations do
            not matter either. False is the textbook's rule.
        initial_weights: A number, or one per feature.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        policy: Any = None,
        *,
        normalise: bool = True,
        initial_weights: Any = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(env, policy, **options)
        d = self.features.shape[1]
        given = checks.finite("initial_weights", initial_weights)
        if given.shape not in ((), (d,)):
            raise ValueError(f"initial_weights has shape {given.shape}, but must be a number or ({d},)")
        self._first_weights = first = np.full(d, given)
        self._basis: Any = sp.eye_array(d)
        self._phi = self.features
        # The step size that removes the whole error of the state with the longest feature vector.
        self._full_step = 1.0
        if not checks.choice("normalise", normalise, (True, False)):
            self._full_step /= longest_square(self.features)
            return
        self._normalise(orthogonal=not sp.issparse(self.features))
        # In the new basis, the first weights must give the same values.
        if sp.issparse(self._basis):
            scale = self._basis.diagonal()
            self._first_weights = first / np.where(scale > 0, scale, np.inf)
        elif first.any():
            self._first_weights = np.linalg.lstsq(self._phi, self.features @ first)[0]

    def _normalise(self, orthogonal: bool) -> None:
        """Change to a scaled basis. An orthogonal one is dense."""
        if orthogonal:
            features = feature_table(self.features, self.task.n_states)
            self._basis = _normal_basis(features)
            self._phi = features @ self._basis
        else:
            self._basis = sp.diags_array(unit_scale(self.features))
            self._phi = (self.features @ self._basis).tocsr()
        self.tables = self.tables._replace(**_feature_tables(self._phi, self.tables.trace))

    def _rate(self, name: str, schedule: Schedule) -> Rate:
        """Check a schedule of step sizes. On short feature vectors they may exceed 1."""
        high = max(self._full_step, 1.0)
        rate = as_rate(name, schedule, self.gamma, high)
        if name == "alpha":
            checks.number(name, rate.start, 0, high, ends="(]")
        return rate

    def export_state(self) -> dict[str, Array]:
        sparse_steps = self.steps if sp.issparse(self._phi) else -1
        return super().export_state() | {"sparse_steps": np.array(sparse_steps)}

    def restore_state(self, stored: Mapping[str, Array]) -> None:
        super().restore_state(stored)
        if self.settings["normalise"] and sp.issparse(self.features) and not are_disjoint(self.features):
            # Older files have their weights in an orthogonal basis. A flag could not tell them apart, since
            # version 1 takes what it lacks from a fresh agent.
            self._normalise(orthogonal=bool(stored.get("sparse_steps", -1) != self.steps))

    @property
    def weights(self) -> Floats:
        return np.asarray(self._basis @ self.tables.memory.w)


def _feature_tables(table: Any, trace: Floats) -> dict[str, Any]:
    """The fields of `Tables` that follow from the features."""
    phi, largest = by_state(table), peaks(table)
    least_trace = NEGLIGIBLE * float(largest.min(where=largest > 0, initial=1))
    return {"phi": phi, "trace": trace, "live": live_features(phi, trace), "least_trace": least_trace}


def _normal_basis(phi: Floats) -> Floats:
    """The matrix that turns `phi` into the nearest orthogonal features, so that local ones stay local."""
    scale = 1 / np.where(phi.any(axis=0), np.linalg.norm(phi, axis=0), np.inf)
    gram = (phi * scale).T @ (phi * scale)
    basis = np.diag(scale)
    if np.triu(gram, 1).any():
        vectors, values, _ = np.linalg.svd(row_whitener(phi * scale), full_matrices=False)
        basis = basis @ (vectors * values) @ vectors.T
    return basis * unit_scale(phi @ basis)
