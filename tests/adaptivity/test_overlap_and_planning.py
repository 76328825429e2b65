import itertools
import math

import numpy as np
import pytest
from scipy.stats import binom

import robust_bps_lib as rb
from robust_bps_lib.adaptivity import best_test_error, best_test_rounds, chi_square, plan_audit
from robust_bps_lib.examples import base_stock, inventory, lower_bound_instance, random_policy
from robust_bps_lib.mdp.enumeration import enumerate_episodes


def test_trajectory_chi_square_is_the_variance_of_the_enumerated_weight(any_mdp):
    policy = random_policy(any_mdp, rng=1)
    episodes, probabilities = enumerate_episodes(any_mdp, policy)
    marginal = rb.adaptivity.open_loop_marginal(any_mdp, policy)
    ratios = episodes.action_entries(marginal) / episodes.action_entries(policy)
    result = chi_square(any_mdp, policy)
    assert result.trajectory == pytest.approx(probabilities @ (ratios.prod(1) - 1) ** 2)
    running = probabilities @ episodes.running
    assert result.per_step == pytest.approx(probabilities @ (ratios - 1) ** 2 / running)
    assert result.trajectory < result.product_bound


def test_product_bound_is_tight_when_every_state_is_equally_hard():
    mdp, policy = lower_bound_instance(0.1)
    result = chi_square(mdp.with_horizon(1000), policy)
    assert result.log_trajectory == pytest.approx(-1000 * math.log(4 * 0.1 * 0.9))
    assert result.log_product_bound == pytest.approx(result.log_trajectory)
    assert "1e+444" in repr(result)


def test_a_deterministic_policy_has_infinite_chi_square_unless_it_is_constant():
    shop = inventory()
    result = chi_square(shop, base_stock(shop, 6))
    assert result.trajectory == result.product_bound == np.inf
    assert result.per_step[0] == 0 and "step 1" in repr(result)
    assert chi_square(shop, [3] * 13).product_bound == pytest.approx(0, abs=1e-12)
    with pytest.raises(ValueError, match="explore"):
        plan_audit(result.trajectory, half_width=1, max_cost=100)


def test_plan_follows_the_theorems_and_scales_with_the_costs():
    plan = plan_audit(3.0, half_width=0.02, max_cost=1, failure=0.01)
    assert (plan.blocks, plan.block_size) == (37, 30_000)
    assert plan.necessary == math.ceil(9 / 2048 * 4 * math.log(25) / 0.02**2)
    assert plan_audit(3.0, half_width=0.4, max_cost=20, failure=0.01) == plan
    assert plan_audit(0.3, half_width=0.02, max_cost=1).necessary is None
    assert plan_audit(0, half_width=0.02, max_cost=1).block_size == 1
    assert "9.60e+321" in repr(plan_audit(1e300, half_width=1e-10, max_cost=1))


@pytest.mark.parametrize(
    "bad", [{"half_width": 0}, {"half_width": "1"}, {"failure": 0.95}, {"max_cost": np.nan}]
)
def test_plan_names_the_bad_argument(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        plan_audit(1.0, **{"half_width": 0.1, "max_cost": 1, **bad})


@pytest.mark.parametrize("rounds", range(5))
def test_best_test_error_is_half_the_overlap_of_the_two_laws_of_a_log(rounds):
    laws = []
    for sign in (1, -1):
        mdp, policy = lower_bound_instance(0.2, epsilon=0.24, sign=sign)
        joint = (policy[..., None] * mdp.lottery[1][0, :, :, 0] / 2).ravel()
        laws.append([math.prod(log) for log in itertools.product(joint, repeat=rounds)])
    error = best_test_error(0.2, half_width=0.03, rounds=rounds)
    assert error == pytest.approx(np.minimum(*laws).sum() / 2)


def test_best_test_error_matches_the_untruncated_binomial_sum():
    coins = np.arange(20_001)
    wrong = binom.cdf((coins - 1) // 2, coins, 0.54) + binom.pmf(coins / 2, coins, 0.54) / 2
    expected = binom.pmf(coins, 20_000, 0.05) @ wrong
    assert best_test_error(0.1, half_width=0.005, rounds=20_000) == pytest.approx(expected)


def test_best_test_rounds_is_the_first_size_that_is_enough():
    rounds = best_test_rounds(0.05, half_width=0.02, failure=0.1)
    before, after = (best_test_error(0.05, half_width=0.02, rounds=rounds + k) for k in (-1, 0))
    assert before > 0.1 >= after
    with pytest.raises(ValueError, match="limit"):
        best_test_error(0.25, half_width=0.01, rounds=10**12)
