import numpy as np
import pytest

import robust_bps_lib as rb
from robust_bps_lib.adaptivity import best_open_loop, pathwise_split, regret_split
from robust_bps_lib.examples import base_stock, garnet, inventory, random_policy


def by_enumeration(mdp):
    """The best value among all sequences of actions, each carried forwards as one row."""
    laws, totals = mdp.initial[None], np.zeros(1)
    for t in range(mdp.horizon):
        laws = laws * mdp.alive
        totals = (totals[:, None] + laws @ mdp.expected_payoff(t)).ravel()
        table = mdp.transitions[t] if mdp.transitions.ndim == 4 else mdp.transitions
        laws = np.einsum("ks,san->kan", laws, table).reshape(len(totals), -1)
    return mdp.sign * (mdp.sign * totals).max()


def test_search_equals_enumeration(any_mdp):
    best = best_open_loop(any_mdp)
    assert best.exact and best.limit == best.value
    assert best.value == pytest.approx(by_enumeration(any_mdp), abs=1e-12)
    assert best.value == pytest.approx(rb.value(any_mdp, best.policy), abs=1e-12)


def test_a_narrow_search_brackets_the_optimum_and_never_claims_too_much():
    missed = 0
    for seed in range(25):
        mdp = garnet(8, 3, 2, horizon=5, rng=seed)
        truth, narrow = by_enumeration(mdp), best_open_loop(mdp, width=1)
        assert narrow.value - 1e-12 <= truth <= narrow.limit + 1e-12
        assert best_open_loop(mdp, width=3**4).value == pytest.approx(truth, abs=1e-12)
        assert not narrow.exact or narrow.value == pytest.approx(truth, abs=1e-12)
        missed += narrow.value < truth - 1e-9
    assert missed  # or these instances would not test the branching


def test_deterministic_and_exogenous_models_are_exact_at_long_horizons():
    chain = garnet(200, 4, 1, rng=0)  # large enough for a sparse kernel
    known = rb.MDP(chain.transitions, rewards=chain.expected_payoff(0), initial=0, horizon=100)
    best = best_open_loop(known)
    assert best.exact and best.value == pytest.approx(rb.value(known, rb.optimal_policy(known)))
    weather = garnet(6, 3, 3, horizon=100, rng=0)
    assert best_open_loop(weather.with_transitions(weather.transitions[:, [0, 0, 0]])).exact


def test_inventory_split_says_that_it_is_not_exact():
    shop = inventory()
    split = regret_split(shop, base_stock(shop, 9))
    assert not split.exact and "not proved" in repr(split)
    assert split.regret == pytest.approx(121.63 - 92.66, abs=0.01)  # Table 1
    assert split.adaptivity + split.static + split.gap == pytest.approx(split.regret)


@pytest.mark.parametrize("seed", range(10))
def test_parts_add_up_however_narrow_the_search(seed):
    mdp = garnet(8, 3, 2, horizon=5, rng=seed)
    for policy in best_open_loop(mdp).policy, random_policy(mdp, rng=seed):
        split = regret_split(mdp, policy, width=1)
        assert split.adaptivity + split.static + split.gap == pytest.approx(split.regret)


@pytest.mark.parametrize("width", [0, 1.5, 10**12])
def test_bad_width(width):
    with pytest.raises(ValueError, match="width"):
        best_open_loop(inventory(), width=width)


def test_pathwise_split_on_the_unit_ball():
    rng = np.random.default_rng(0)
    costs, decisions = rng.normal(size=(30, 2)), rng.uniform(-0.7, 0.7, size=(30, 2))
    split = pathwise_split(costs, decisions, best_response=lambda c: -c / np.linalg.norm(c))
    regret = np.vdot(costs, decisions) + np.linalg.norm(costs.sum(axis=0))
    assert split.regret == pytest.approx(regret)
    assert split.covariance + split.static == pytest.approx(regret)


@pytest.mark.parametrize(
    ("costs", "decisions", "response", "message"),
    [
        ([[0, np.nan]], [[1, 0]], None, r"costs\[0, 1\] is nan"),
        ([[0, 1]], [[0.9, 0.9]], None, r"decisions\[0\] is 1.8"),
        ([0, 1], [1, 0], None, "expected .T,d."),
        ([[-1, 1]], [[2, 0]], lambda c: c < 0, "outside the set"),
        ([[-1, 1]], [[1, 0]], lambda c: 0, "best_response gave shape"),
    ],
)
def test_bad_paths(costs, decisions, response, message):
    with pytest.raises(ValueError, match=message):
        pathwise_split(costs, decisions, best_response=response)


def test_a_huge_constant_in_the_costs_hides_neither_a_gain_nor_a_better_plan():
    shop = inventory(horizon=6)
    dear = rb.MDP(shop.transitions, costs=shop.expected_payoff(0) + 1e12, initial=4, horizon=6)
    assert repr(rb.audit(dear, base_stock(shop, 9))).startswith("Adapting helps")
    assert (best_open_loop(dear).actions == best_open_loop(shop).actions).all()
