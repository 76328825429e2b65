import numpy as np
import pytest

from robust_bps_lib.examples import garnet, random_policy, two_roads
from robust_bps_lib.mdp.model import MDP
from robust_bps_lib.theorems import gradient_formulas as checks


def all_five(mdp, target, behavior, transitions):
    return [
        checks.check_transition_gradient(mdp, target, behavior),
        checks.check_transition_kl_gradient(mdp, target, behavior, transitions, eta=0.7),
        checks.check_off_transition_gradient(mdp, target, behavior, transitions),
        checks.check_off_transition_kl_gradient(mdp, target, behavior, transitions, eta=0.7),
        checks.check_behavior_gradient(mdp, target, behavior),
    ]


def test_formulas_hold_on_every_kind_of_model(any_mdp, failures):
    target = random_policy(any_mdp, rng=1)
    behavior = (target + random_policy(any_mdp, per_step=any_mdp.per_step, rng=2)) / 2
    results = all_five(any_mdp, target, behavior, 0.7 * any_mdp.transitions + 0.1)
    assert [failures(check) for check in results] == [""] * 5


@pytest.mark.parametrize("estimator", ["pdis", "dr"])
def test_transition_gradient_holds_for_other_estimators(any_mdp, estimator):
    target, other = random_policy(any_mdp, rng=1), 0.7 * any_mdp.transitions + 0.1
    assert checks.check_transition_kl_gradient(
        any_mdp, target, np.full((3, 2), 0.5), other, estimator=estimator
    )


@pytest.mark.parametrize("unit", [0, 1e-6, -1e6])
def test_rare_episodes_zeros_and_units_raise_no_false_alarm(unit, failures):
    roads = two_roads([0.5, 1e-6, 1])
    mdp = MDP(
        roads.transitions, rewards=unit * roads.payoffs[0], initial=0, horizon=1, terminal=[1, 2]
    )
    target, behavior = np.tile([0.5, 0.5, 0], (3, 1)), np.tile([0.9, 0.01, 0.09], (3, 1))
    results = all_five(mdp, target, behavior, two_roads([0.3, 0.01, 1]).transitions)
    assert [failures(check) for check in results] == [""] * 5


def test_instances_outside_the_theorems_are_refused():
    mdp, target, behavior = checks.small_instance()
    with pytest.raises(ValueError, match="zero exactly where"):
        checks.check_off_transition_gradient(mdp, target, behavior, np.tile([1, 0], (2, 3, 1)))
    with pytest.raises(ValueError, match="biased"):
        checks.check_behavior_gradient(mdp, target, [0, 0])
    large = garnet(10, 5, 5, rng=0)
    with pytest.raises(ValueError, match="all episodes"):
        checks.check_transition_gradient(large, *[random_policy(large, rng=0)] * 2)


WRONG_TERMS = {
    "the mean held fixed": (
        "check_transition_kl_gradient",
        lambda x, r, eta: (x**2 - eta * np.log(r), 0 * x),
    ),
    "the penalty's sign": (
        "check_transition_kl_gradient",
        lambda x, r, eta: (x**2 + eta * np.log(r), x),
    ),
    "no factor of two": ("check_off_transition_gradient", lambda x, r, eta: ((r * x) ** 2, r * x)),
    "one factor of rho": ("check_off_transition_gradient", lambda x, r, eta: (r * x**2, r * x)),
    "the score's mean taken as zero": (
        "check_off_transition_kl_gradient",
        lambda x, r, eta: (2 * (r * x) ** 2, r * x),
    ),
}


@pytest.mark.parametrize("mistake", WRONG_TERMS)
def test_a_wrong_transition_formula_fails(monkeypatch, mistake, failures):
    name, wrong = WRONG_TERMS[mistake]
    monkeypatch.setattr(checks, "_transition_terms", lambda x, r, off, eta: wrong(x, r, eta))
    check = getattr(checks, name)(*checks._perturbed_instance())
    assert all(word in failures(check) for word in ["differences", "dynamic", "batches of two"])


def test_the_gradient_of_the_second_moment_is_not_that_of_the_variance(monkeypatch, failures):
    monkeypatch.setattr(checks, "_transition_terms", lambda x, *rest: (x**2, 0 * x))
    assert "finite differences" in failures(
        checks.check_transition_gradient(*checks.small_instance())
    )


def test_ignoring_how_the_weights_depend_on_the_behaviour_fails(monkeypatch):
    monkeypatch.setattr(checks, "_behavior_terms", lambda x: (x**2, x))
    check = checks.check_behavior_gradient(*checks.small_instance())
    assert not any(claim.holds for claim in check.claims)


def test_an_unsplit_batch_is_caught_by_the_pairs_alone(monkeypatch):
    split = checks.sampled_transition_gradient

    def unsplit(episodes, estimates, table, **options):
        twice = np.tile(np.arange(len(estimates)), 2)
        return split(checks._take(episodes, twice), estimates[twice], table)

    monkeypatch.setattr(checks, "sampled_transition_gradient", unsplit)
    check = checks.check_transition_gradient(*checks.small_instance())
    assert [claim.holds for claim in check.claims] == [True, True, True, False]


def test_episodes_from_the_wrong_policy_are_caught_by_the_large_batch(monkeypatch, failures):
    mdp, target, behavior = checks.small_instance()
    rollout = checks.rollout
    monkeypatch.setattr(checks, "rollout", lambda mdp, _, *rest: rollout(mdp, target, *rest))
    check = checks.check_behavior_gradient(mdp, target, behavior)
    assert failures(check) == "formula = estimate from a large batch"
