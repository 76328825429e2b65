from dataclasses import replace

import numpy as np
import pytest

from robust_bps_lib.examples import lower_bound_instance, random_policy
from robust_bps_lib.theorems import auditing_logs as checks


def test_twin_worlds_on_every_kind_of_model(any_mdp):
    check = checks.check_twin_worlds(any_mdp, [0, 1, 0])
    assert check.holds and check.headline.left > 0.1


@pytest.mark.parametrize("seed", range(6))
def test_bandit_auditor_on_random_instances(random_mdp, seed):
    mdp = random_mdp(seed, states=4, actions=3, horizon=1, random_rewards=seed % 2, costs=True)
    assert checks.check_bandit_auditor(mdp, random_policy(mdp, rng=seed)).holds


def test_trajectory_auditor_on_every_kind_of_model(any_mdp):
    policy = random_policy(any_mdp, rng=2)
    assert checks.check_trajectory_auditor(any_mdp, policy, failure=0.4).holds


def test_lower_bound_over_its_whole_range():
    corner = np.array([1 / 4, 1 / 32, 1 / 8])
    for p, width, failure in [corner, *corner * np.random.default_rng(0).uniform(0.02, 1, (8, 3))]:
        assert checks.check_lower_bound(p, half_width=width, failure=failure).holds


def test_instances_outside_a_theorem_are_refused(random_mdp):
    with pytest.raises(ValueError, match="p ≤ 1/4"):
        checks.check_lower_bound(0.4)
    with pytest.raises(ValueError, match="overlap"):
        checks.check_bandit_auditor(*lower_bound_instance(0))
    with pytest.raises(ValueError, match="single step"):
        checks.check_bandit_auditor(random_mdp(0), [0, 0, 0])


def test_twins_that_differ_where_the_policy_goes_fail(monkeypatch, failures):
    mdp, policy = lower_bound_instance(0)
    twins = checks.twin_worlds(mdp, 1 - policy)
    monkeypatch.setattr(checks, "twin_worlds", lambda *args, **options: twins)
    assert "distance between the logs" in failures(checks.check_twin_worlds(mdp, policy))


def test_inverted_weights_fail(monkeypatch, failures):
    monkeypatch.setattr(checks, "_samples", lambda totals, weights: totals * (1 - 1 / weights))
    assert "E Y = Δ" in failures(checks.check_bandit_auditor(*lower_bound_instance(0.1)))
    assert "E Y = Δ" in failures(checks.check_trajectory_auditor(*checks._small_shop()))


def test_chi_square_in_the_other_direction_fails(monkeypatch, failures):
    mdp, policy = lower_bound_instance(0.1)
    backwards = ((policy**2 / 0.5).sum(1) - 1).mean(keepdims=True)
    wrong = replace(checks.chi_square(mdp, policy), per_step=backwards)
    monkeypatch.setattr(checks, "chi_square", lambda *args: wrong)
    assert "Var Y" in failures(checks.check_bandit_auditor(mdp, policy))


def test_a_sum_in_place_of_the_product_bound_fails(monkeypatch, failures):
    mdp, policy = lower_bound_instance(0.1)
    mdp = mdp.with_horizon(3)
    right = checks.chi_square(mdp, policy)
    wrong = replace(right, log_product_bound=np.log1p(right.per_step.sum()))
    monkeypatch.setattr(checks, "chi_square", lambda *args: wrong)
    assert failures(checks.check_trajectory_auditor(mdp, policy)) == "χ² ≤ product bound"


def test_sample_sizes_with_the_wrong_power_of_delta_fail(monkeypatch, failures):
    right = checks.plan_audit

    def wrong(chi2, **options):
        plan, width = right(chi2, **options), options["half_width"]
        return replace(
            plan, block_size=int(plan.block_size * width**1.5), necessary=plan.necessary / width
        )

    monkeypatch.setattr(checks, "plan_audit", wrong)
    assert "failure rate" in failures(checks.check_bandit_auditor(*lower_bound_instance(0.1)))
    assert "lower bound" in failures(checks.check_lower_bound())
