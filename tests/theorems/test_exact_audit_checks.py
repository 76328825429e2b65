from dataclasses import replace

import numpy as np
import pytest

import robust_bps_lib as rb
from robust_bps_lib.adaptivity import exact, information, regret
from robust_bps_lib.examples import binary_channel, garnet, inventory, random_policy
from robust_bps_lib.theorems import audit_identities as identities
from robust_bps_lib.theorems import audit_information as limits

SHOP, POLICY = identities.noisy_shop(6)
CHANNEL = binary_channel(0.2)
PATH = identities._path()
OPTIONS = ["per_step", "terminal", "next_state_rewards", "random_rewards", "costs"]


@pytest.mark.parametrize("seed", range(32))
def test_results_hold_on_every_kind_of_model(random_mdp, seed):
    options = {name: bool(seed >> bit & 1) for bit, name in enumerate(OPTIONS)}
    mdp = random_mdp(seed, states=4, actions=3, horizon=5, **options)
    comparator = random_policy(mdp, rng=seed)
    for policy in random_policy(mdp, per_step=True, rng=seed), rb.optimal_policy(mdp):
        assert identities.check_performance_difference(mdp, policy, comparator)
        assert identities.check_covariance_identity(mdp, policy)
        assert identities.check_regret_split(mdp, policy)
        assert limits.check_information_bound(mdp, policy)
        assert limits.check_rate_bound(mdp, policy)
        assert limits.check_subgaussian_bound(mdp, policy)
    assert limits.check_gap_bound(mdp)
    exogenous = mdp.with_transitions(mdp.transitions[..., [0, 0, 0], :])
    assert identities.check_myopic_exact(exogenous, comparator)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_results_hold_on_sparse_terminating_models_in_any_units(seed, scale):
    base = garnet(6, 3, 1 + seed % 2, rng=seed)
    costs = scale * (base.expected_payoff(0) - 0.3)
    mdp = rb.MDP(base.transitions, costs=costs, initial=base.initial, horizon=6, terminal=[0, 1])
    policy = np.random.default_rng(seed).integers(3, size=6)
    assert identities.check_covariance_identity(mdp, policy)
    assert identities.check_regret_split(mdp, policy)
    assert limits.check_rate_bound(mdp, policy)
    assert limits.check_subgaussian_bound(mdp, policy)


@pytest.mark.parametrize("seed", range(10))
def test_pathwise_results_hold_on_the_simplex_and_the_cube(seed):
    rng = np.random.default_rng(seed)
    costs = rng.standard_cauchy((40, 3))
    for check in identities.check_pathwise_identity, identities.check_covariance_below_regret:
        assert check(costs, rng.dirichlet(np.ones(3), size=40).round(4))
        assert check(costs, rng.random((40, 3)), best_response=lambda c: c < 0)
        assert check(costs - costs.mean(axis=0), rng.dirichlet(np.ones(3), size=40))


def test_the_constructions_hold_across_their_parameters():
    assert all(identities.check_myopic_failure(m) for m in (1, 1.5, 100, 1e9))
    assert all(limits.check_sharpness(epsilon) for epsilon in np.geomspace(1e-4, 1, 20))
    assert limits.check_information_estimates(*limits._logged_signals())


def test_audit_3_6_refuses_a_model_outside_its_assumption():
    with pytest.raises(ValueError, match="ignore the action"):
        identities.check_myopic_exact(inventory(), POLICY)


def changed(**fields):
    """A fault that rewrites fields of a function's result."""

    def fault(function):
        def faulty(*arguments, **options):
            result = function(*arguments, **options)
            return replace(result, **{name: rule(result) for name, rule in fields.items()})

        return faulty

    return fault


def scaled(factor):
    return lambda function: lambda *arguments: factor * function(*arguments)


def own_q(function):
    return lambda mdp, comparator: function(mdp, POLICY)


FAULTS = {
    "3.1 with the mean covariance for the sum": (
        (identities.check_pathwise_identity, *PATH),
        (identities, "pathwise_split", changed(covariance=lambda s: s.covariance / len(PATH[0]))),
    ),
    "3.2 with the sign flipped": (
        (identities.check_covariance_below_regret, *PATH),
        (identities, "pathwise_split", changed(covariance=lambda s: -s.covariance)),
    ),
    "3.3 with the policy's own Q": (
        (identities.check_performance_difference, SHOP, POLICY, random_policy(SHOP, rng=0)),
        (identities, "q_values", own_q),
    ),
    "3.4 with the policy's own Q": (
        (identities.check_covariance_identity, SHOP, POLICY),
        (exact, "q_values", own_q),
    ),
    "3.4 with immediate costs": (
        (identities.check_covariance_identity, SHOP, POLICY),
        (identities, "audit", changed(per_step=lambda a: a.myopic_per_step)),
    ),
    "3.6 with the first step alone": (
        (identities.check_myopic_exact, *identities._exogenous()),
        (identities, "audit", changed(myopic=lambda a: a.myopic_per_step[0])),
    ),
    "3.7 with an open-loop search that gives up": (
        (identities.check_regret_split, SHOP, POLICY),
        (regret, "search_open_loop", changed(value=lambda best: 2 * best.value)),
    ),
    "3.8 with a myopic audit that looks ahead": (
        (identities.check_myopic_failure, 5),
        (identities, "audit", changed(myopic=lambda a: a.delta)),
    ),
    "4.2 with half the information": (
        (limits.check_information_bound, *CHANNEL),
        (exact, "mutual_information", scaled(0.5)),
    ),
    "4.3 with bits for nats": (
        (limits.check_sharpness, 0.01),
        (exact, "mutual_information", scaled(1 / np.log(2))),
    ),
    "4.4 with half the span": (
        (limits.check_gap_bound, CHANNEL[0]),
        (exact, "_bound_terms", scaled(0.5)),
    ),
    "4.5 without the square root": (
        (limits.check_rate_bound, *CHANNEL),
        (limits, "rate_bound", lambda bound: lambda mdp, rates: bound(mdp, rates**2 / 2)),
    ),
    "4.6 with √I for √(2I)": (
        (limits.check_subgaussian_bound, *CHANNEL),
        (limits, "subgaussian_bound", scaled(2**-0.5)),
    ),
    "4.7 with entropies in bits": (
        (limits.check_information_estimates, *limits._logged_signals()),
        (information, "_knn_entropy", scaled(1 / np.log(2))),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_formula_fails_its_check(fault, monkeypatch):
    (check, *instance), (module, name, corrupt) = FAULTS[fault]
    assert check(*instance).holds
    monkeypatch.setattr(module, name, corrupt(getattr(module, name)))
    assert not check(*instance).holds
