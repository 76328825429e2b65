"""Each sampled gradient, averaged over every batch of two episodes, against the exact one."""

import itertools
from dataclasses import astuple

import numpy as np
import pytest

from robust_bps_lib.behavior import (
    batch_estimates,
    kl_gradients,
    sampled_behavior_gradient,
    sampled_transition_gradient,
    variance_gradients,
)
from robust_bps_lib.examples import random_policy
from robust_bps_lib.mdp import Episodes, enumerate_episodes, q_values


@pytest.fixture(
    params=[{"states": 2}, {"terminal": True, "per_step": True, "next_state_rewards": True}]
)
def problem(request, random_mdp):
    mdp, other = (random_mdp(seed, horizon=2, **request.param) for seed in (0, 1))
    mdp.initial = np.eye(mdp.n_states)[0]
    return mdp, other.transitions, random_policy(mdp, rng=2), random_policy(mdp, rng=3)


def expectation(source, behavior, gradient):
    episodes, chances = enumerate_episodes(source, behavior)
    fields = astuple(episodes)
    return sum(
        chances[pair].prod() * gradient(Episodes(*(field[pair] for field in fields)))
        for pair in map(list, itertools.product(range(len(chances)), repeat=2))
    )


def assert_same_within_rows(sampled, exact):
    assert np.abs(np.diff(exact)).max() > 1e-3
    assert np.diff(sampled) == pytest.approx(np.diff(exact), abs=1e-10)


@pytest.mark.parametrize(
    ("form", "eta", "estimator"),
    [
        ("on", 0, "is"),
        ("on", 0, "pdis"),
        ("on", 0.7, "dr"),
        ("off", 0, "is"),
        ("off", 0.7, "is"),
        ("reweighted", 0.7, "is"),
    ],
)
def test_transition_gradient_is_unbiased(problem, form, eta, estimator):
    mdp, table, target, behavior = problem
    guess = q_values(mdp, target) if estimator == "dr" else None

    def gradient(batch):
        estimates = batch_estimates(batch, target, behavior, estimator=estimator, q=guess)
        nominal = batch.transition_entries(mdp.transitions)
        return sampled_transition_gradient(
            batch, estimates, table, form=form, nominal=nominal, eta=eta
        )

    off = form == "off"
    exact = variance_gradients(
        mdp, target, behavior, transitions=table, off_transition=off, estimator=estimator
    ).transitions
    exact = exact - eta * kl_gradients(mdp, behavior, table, reverse=off).transitions
    source = mdp.with_transitions(table) if form == "on" else mdp
    assert_same_within_rows(expectation(source, behavior, gradient), exact)


@pytest.mark.parametrize("centered", [False, True])
def test_behavior_gradient_is_unbiased(problem, centered):
    mdp, _, target, behavior = problem

    def gradient(batch):
        estimates = batch_estimates(batch, target, behavior)
        return sampled_behavior_gradient(batch, estimates, behavior, centered=centered)

    exact = variance_gradients(mdp, target, behavior).behavior
    assert_same_within_rows(expectation(mdp, behavior, gradient), exact)


def test_penalty_needs_the_simulators_probabilities(problem):
    mdp, table, _, behavior = problem
    episodes, _ = enumerate_episodes(mdp, behavior)
    with pytest.raises(ValueError, match="nominal is needed"):
        sampled_transition_gradient(episodes, episodes.returns, table, eta=1)
