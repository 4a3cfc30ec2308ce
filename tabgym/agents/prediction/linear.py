"""What the learners of a policy's values over linear features share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import scipy.sparse as sp

from tabgym.agents.prediction.features import (
    Features,
    are_disjoint,
    by_state,
    checked_features,
    drop_faded,
    live_features,
    peaks,
    unit_scale,
)
from tabgym.agents.prediction.off_policy import OffPolicyEvaluator
from tabgym.inference.projection import feature_table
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
            **_feature_tables(self.features),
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
        normalise: Whether to learn in an orthogonal basis of the features, scaled so that no state's feature
            vector is longer than 1. Their units and correlations then do not matter. False is the textbook's rule.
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
        self._first_weights = np.full(d, given)
        self._basis: Any = sp.eye_array(d)
        self._phi = self.features
        if checks.choice("normalise", normalise, (True, False)):
            self._normalise()
            self.tables = self.tables._replace(**_feature_tables(self._phi))

    def _normalise(self) -> None:
        """Change to an orthogonal basis, in which the first weights give the same values."""
        features, first = self.features, self._first_weights
        if are_disjoint(features):
            scale = unit_scale(features)
            self._basis = sp.diags_array(scale)
            self._phi = (features @ self._basis).tocsr()
            self._first_weights = first / np.where(scale > 0, scale, np.inf)
        else:
            features = feature_table(features, self.task.n_states)
            self._basis = _normal_basis(features)
            self._phi = features @ self._basis
            if first.any():
                self._first_weights = np.linalg.lstsq(self._phi, features @ first)[0]

    @property
    def weights(self) -> Floats:
        return np.asarray(self._basis @ self.tables.memory.w)


def _feature_tables(table: Any) -> dict[str, Any]:
    """The fields of `Tables` that follow from the features."""
    phi, trace, largest = by_state(table), np.zeros(table.shape[1]), peaks(table)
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
