import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, gamma, logsumexp

import robust_bps_lib as rb
from robust_bps_lib.adaptivity import (
    knn_information,
    plugin_information,
    propensity_information,
    rate_bound,
    subgaussian_bound,
)
from robust_bps_lib.adaptivity.information import neighbor_weights
from robust_bps_lib.adaptivity.information_bounds import subgaussian_scale
from robust_bps_lib.examples import base_stock, binary_channel, inventory


def test_counts_and_propensities_recover_the_exact_information():
    shop = inventory(horizon=3)
    policy = base_stock(shop, 6, noise=1)
    rows = rb.simulate(shop, policy, episodes=40_000, rng=0).query("step == 2")
    exact = rb.audit(shop, policy)
    error = np.log(rows["propensity"] / exact.marginal[2, rows["action"]]).sem()
    chance = 12 * 6 / (2 * len(rows))
    counted = plugin_information(rows["state"].astype(str), rows["action"])
    assert abs(counted - chance - exact.information[2]) < 4 * error
    assert abs(propensity_information(policy[rows["state"]]) - exact.information[2]) < 4 * error


def logged_signals(seed, dimensions, rows=1500):
    rng = np.random.default_rng(seed)
    states = rng.normal(size=(rows, dimensions))
    return states, rng.random(rows) < expit(2 * states[:, 0])


@pytest.mark.parametrize("dimensions", [1, 2, 4])
def test_neighbours_agree_with_quadrature(dimensions):
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    chance = expit(2 * nodes)
    truth = 2 * weights @ (chance * np.log(2 * chance)) / weights.sum()
    estimates = pd.Series([knn_information(*logged_signals(seed, dimensions)) for seed in range(8)])
    assert abs(estimates.mean() - truth) < 4 * estimates.sem()


def test_neighbours_ignore_units_and_redundant_columns():
    states, actions = logged_signals(0, 2)
    mixed = np.column_stack(
        [states @ [[1e6, 1e-3, 1], [0, 1e-3, 2]] + 5, np.full(len(states), 0.1)]
    )
    assert knn_information(mixed, actions) == pytest.approx(knn_information(states, actions))
    assert knn_information(np.ones(len(actions)), actions) == 0


def test_neighbour_weights_meet_their_conditions():
    ranks, weights = neighbor_weights(10, 5)
    assert ranks.tolist() == [2, 4, 6, 8, 10] and weights.sum() == pytest.approx(1)
    assert weights @ (gamma(ranks + 2 / 5) / gamma(ranks)) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("estimator", "arguments", "message"),
    [
        (plugin_information, ([0, 1], [0]), "actions has shape"),
        (plugin_information, (["a", np.nan], [0, 1]), r"states\[1\] is missing"),
        (plugin_information, ([], []), "not empty"),
        (propensity_information, ([[0.9, 0.9]],), "1.8"),
        (propensity_information, ([0.5, 0.5],), "expected .rows, actions."),
        (knn_information, (np.arange(40) // 2, np.arange(40) % 2), "repeated rows"),
        (knn_information, (np.arange(40), ["a"] * 39 + ["b"]), r"actions\[39\] is 'b'"),
        (knn_information, (np.ones((40, 8)), np.zeros(40)), "limit of 7"),
        (knn_information, ([0, np.inf], [0, 1]), r"states\[1\] is inf"),
        (rate_bound, (inventory(), -1), "rates is -1"),
        (rate_bound, (inventory(), [1, 2]), "rates has shape"),
    ],
)
def test_bad_input(estimator, arguments, message):
    with pytest.raises(ValueError, match=message):
        estimator(*arguments)


@pytest.mark.parametrize("p", [0.3, 0.01, 1e-12, 1e-200])
@pytest.mark.parametrize("sign", [-1, 1])
def test_subgaussian_scale_of_a_coin_has_its_closed_form(p, sign):
    scale = subgaussian_scale(sign * np.array([-p, 1 - p]), np.array([1 - p, p]))
    assert scale**2 == pytest.approx((1 - 2 * p) / (2 * np.log((1 - p) / p)), rel=1e-7)


@pytest.mark.parametrize("seed", range(30))
def test_subgaussian_scale_is_valid_and_smallest(seed):
    rng = np.random.default_rng(seed)
    chances, values = rng.dirichlet(np.full(6, 0.2)), rng.standard_cauchy(6)
    values -= chances @ values
    slopes = np.outer([-1, 1], np.geomspace(1e-2, 1e3, 2000)).ravel() / np.abs(values).max()
    dense = (2 * logsumexp(slopes[:, None] * values, b=chances, axis=1) / slopes**2).max()
    assert dense * (1 - 1e-7) <= subgaussian_scale(values, chances) ** 2 <= dense * 1.001


def test_the_two_bounds_meet_on_the_binary_channel():
    channel = binary_channel(0.3)
    assert subgaussian_bound(*channel).sum() == pytest.approx(rb.audit(*channel).bound)


def test_rate_bound_has_the_published_form_for_costs_from_0_to_1():
    mdp = binary_channel(0)[0].with_horizon(10)
    assert rate_bound(mdp, 0.02) == pytest.approx(10 * 11 / 2 * np.sqrt(0.02 / 2))
    assert rate_bound(mdp, 2 * np.eye(10)[3]) == pytest.approx(7)
