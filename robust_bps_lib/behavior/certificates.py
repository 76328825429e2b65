"""Proofs that no behaviour policy can bring the worst-case variance below some number."""

import numpy as np

from robust_bps_lib.behavior.descent import Descent, Policies
from robust_bps_lib.behavior.objective import Objective
from robust_bps_lib.mdp.tables import Array, at_step


def lower_bound(descent: Descent, policies: Policies) -> float:
    """A lower bound on the min–max value that holds wherever `descent` stopped."""
    worlds = [outcome.world for outcome in descent.outcomes]
    if worlds[0].estimator == "is":
        return max(_tangent_bound(descent, policies), 0.0)
    # The per-decision and doubly robust variances are not convex, so no tangent bounds them.
    return max(_least_variance(worlds[k]) for k in np.flatnonzero(descent.mixture))


def _tangent_bound(descent: Descent, policies: Policies) -> float:
    """The worst variance is at least a mixture's, whose log E[X²] is convex in log behaviour.

    Its tangent at b0 gives E[X²](b) ≥ E[X²](b0) · Π (b0/b)^n, with n = -∂ log E[X²]/∂ log b,
    and over the allowed policies that is least when b is proportional to n, or on its floor.
    """
    points = [outcome.variance for outcome in descent.outcomes]
    mean_square = descent.mixture @ [point.mean_square for point in points]
    if mean_square <= 0:
        return 0.0
    behavior = points[0].behavior
    slopes = [point.behavior_gradient() for point in points]
    counts = -behavior * np.tensordot(descent.mixture, slopes, 1) / mean_square
    best, used = fill(np.maximum(counts, 0), policies), counts > 0
    saving = counts[used] @ np.log(best[used] / behavior[used])
    squared_means = descent.mixture @ [point.mean**2 for point in points]
    return float(mean_square * (np.exp(-saving) - 1e-13) - squared_means)


def _least_variance(world: Objective) -> float:
    """The least variance in one model over all per-step policies, by backward induction.

    By Cauchy–Schwarz, Σ_a π² c/b is at least (Σ_a π √c)², where c is the mean square of what
    follows action a.
    """
    mdp, noise, errors = world.mdp, world.noise(), world.q - world.guess
    least = np.zeros(mdp.n_states)
    for t in reversed(range(mdp.horizon)):
        target, sizes = at_step(world.target, t, 2), np.abs(errors[t])
        ahead = noise[t] + (mdp.kernel(t) @ least).reshape(target.shape)
        excess = ahead / np.maximum(np.sqrt(ahead + sizes**2) + sizes, 1e-300)  # √c - |error|
        up, down = (np.vecdot(target, excess + (sizes + sign * errors[t])) for sign in (1, -1))
        least = up * down  # a difference of two squares, as a product that cannot cancel
    values = world.target_moments.values[1, 0]
    return float(mdp.initial @ (least + (values - mdp.initial @ values) ** 2))


def fill(scores: Array, policies: Policies) -> Array:
    """The policy proportional to `scores` where that is above the floor; the target if all 0."""
    scores = np.where(scores.any(axis=-1, keepdims=True), scores, policies.target)
    scores = scores / scores.max(axis=-1, keepdims=True)
    floored = np.zeros(scores.shape, dtype=bool)
    while True:
        left = 1 - (policies.floor * floored).sum(axis=-1, keepdims=True)
        free = np.maximum((scores * ~floored).sum(axis=-1, keepdims=True), 1e-300)
        table = np.where(floored, policies.floor, scores * ~floored / free * left)
        if not (table < policies.floor).any():
            return table
        floored |= table < policies.floor
