from dataclasses import replace

import numpy as np
import pytest

from robust_bps_lib.behavior import RobbinsMonro, Scenarios, TVBall
from robust_bps_lib.examples import random_policy, two_roads
from robust_bps_lib.mdp.model import MDP
from robust_bps_lib.theorems import ascent_convergence as ascent
from robust_bps_lib.theorems import search_convergence as checks
from robust_bps_lib.theorems.gradient_formulas import small_instance


def scenarios_around(mdp):
    tables = np.random.default_rng(3).dirichlet(np.ones(3), size=(2, *mdp.transitions.shape[:-1]))
    return Scenarios([mdp, *map(mdp.with_transitions, tables)])


def override(monkeypatch, module, name, **changed):
    right = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args, **options: right(*args, **options | changed))


def test_the_ascent_settles_on_every_kind_of_model(any_mdp, failures):
    target = random_policy(any_mdp, rng=1)
    assert not failures(ascent.check_transition_ascent(any_mdp, target, (target + 0.5) / 2))


def test_the_outer_loop_on_every_kind_of_model(any_mdp, failures):
    target, scenarios = random_policy(any_mdp, rng=1), scenarios_around(any_mdp)
    features = np.random.default_rng(2).normal(size=(3, 2))
    assert not failures(checks.check_convex_variance(any_mdp, target, features=features))
    assert not failures(checks.check_convex_worst_case(any_mdp, target, scenarios))
    assert not failures(
        checks.check_double_loop(any_mdp, target, scenarios, iterations=30, tolerance=0.001)
    )


@pytest.mark.parametrize("rewards", [[0, 0], [0.1, 0.1], [-1e6, 3e6], [1e-6, 0]])
@pytest.mark.parametrize("target", [[[0.3, 0.7]], [1]])
def test_degenerate_instances_raise_no_false_alarm(rewards, target, failures):
    mdp = MDP([[[1], [1]]], rewards=[rewards], initial=0, horizon=2)
    assert not failures(ascent.check_transition_ascent(mdp, target, target, iterations=10))
    assert not failures(checks.check_convex_variance(mdp, target))
    assert not failures(checks.check_double_loop(mdp, target, Scenarios([mdp]), iterations=10))


def test_a_set_without_an_exact_maximum_is_refused():
    with pytest.raises(ValueError, match="must be Scenarios"):
        checks.check_double_loop(*small_instance()[:2], TVBall(0.1))


def test_a_tail_too_long_to_sample_is_refused_and_not_called_a_failure():
    mdp, target, _ = checks._three_worlds()
    with pytest.raises(ValueError, match="so long a tail"):
        ascent.check_transition_ascent(mdp, target, np.tile([0.9999, 0.0001], (3, 1)))


def test_steps_with_a_finite_sum_stop_short(monkeypatch, failures):
    override(monkeypatch, ascent, "ascend_transitions", step=RobbinsMonro(0.01, delay=1))
    assert "gradient" in failures(ascent.check_transition_ascent(*small_instance()))


def test_constant_steps_on_small_batches_never_settle(monkeypatch, failures):
    mdp, target = two_roads([0.2]), np.ones((3, 1))
    override(monkeypatch, ascent, "ascend_transitions", step=2.0, batch_size=4, centered=False)
    assert "movement" in failures(ascent.check_transition_ascent(mdp, target, target))


def test_a_gradient_one_percent_too_long_fails(monkeypatch, failures):
    right = checks.variance_gradients
    monkeypatch.setattr(
        checks,
        "variance_gradients",
        lambda *args: replace(right(*args), behavior=1.01 * right(*args).behavior),
    )
    assert "tangent" in failures(checks.check_convex_variance(*small_instance()[:2]))
    assert "tangent" in failures(checks.check_convex_worst_case(*checks._three_worlds()))


def test_constants_without_the_ratio_fail(monkeypatch, failures):
    override(monkeypatch, checks, "rate_constants", max_ratio=1)
    mdp, target, _ = small_instance()
    failed = failures(checks.check_convex_variance(mdp, target, max_ratio=100))
    assert "Lipschitz constant" in failed and "smoothness constant" in failed


def test_the_best_case_is_not_convex(monkeypatch, failures):
    worst_case = checks.worst_case

    def best_case(mdp, target, behavior, scenarios):
        each = [worst_case(mdp, target, behavior, Scenarios([m])) for m in scenarios.models]
        return min(each, key=lambda case: case.variance)

    monkeypatch.setattr(checks, "worst_case", best_case)
    failed = failures(checks.check_convex_worst_case(*checks._three_worlds()))
    assert "tangent" in failed and "largest" in failed


def test_a_search_that_trusts_the_simulator_fails_all_but_the_published_bound(
    monkeypatch, failures
):
    drvg = checks.drvg
    monkeypatch.setattr(
        checks, "drvg", lambda mdp, target, _, **options: drvg(mdp, target, TVBall(0), **options)
    )
    check = checks.check_double_loop(*checks._three_worlds())
    assert check.claims[0].holds
    assert "proof's bound" in failures(check) and "inner loop" in failures(check)


def test_a_search_that_stands_still_fails(monkeypatch, failures):
    override(monkeypatch, checks, "drvg", step=1e-9)
    assert "proof's bound" in failures(checks.check_double_loop(*checks._three_worlds()))
