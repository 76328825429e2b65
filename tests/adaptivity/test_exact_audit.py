import numpy as np
import pytest

import robust_bps_lib as rb
from robust_bps_lib.adaptivity import open_loop_marginal
from robust_bps_lib.examples import (
    base_stock,
    binary_channel,
    inventory,
    random_policy,
    wait_invest,
)

TABLE_1 = {
    "92.66 130.14 -37.48 -29.36 32.5 285.9": rb.optimal_policy,
    "94.63 131.41 -36.78 -21.43 35.0 292.1": lambda shop: base_stock(shop, 6),
    "98.99 136.10 -37.11 -24.05 11.2 172.8": lambda shop: base_stock(shop, 6, noise=1),
    "121.63 134.68 -13.06 -2.90 35.1 286.8": lambda shop: base_stock(shop, 9),
}


@pytest.mark.parametrize("published", TABLE_1)
def test_table_1_to_every_printed_digit(published):
    shop = inventory()
    a = rb.audit(shop, TABLE_1[published](shop))
    costs = [f"{x:.2f}" for x in (a.value, a.open_loop_value, a.delta, a.myopic)]
    assert [*costs, f"{a.information.sum():.1f}", f"{a.bound:.1f}"] == published.split()


@pytest.mark.parametrize(
    ("epsilon", "published"), [(0.5, "0.978"), (0.2, "0.997"), (0.1, "0.9992"), (0.01, "0.99999")]
)
def test_sharpness_ratios_to_every_printed_digit(epsilon, published):
    a = rb.audit(*binary_channel(epsilon))
    assert f"{abs(a.delta) / a.bound:.{len(published) - 2}f}" == published


def test_information_survives_cancellation_near_independence():
    assert rb.audit(*binary_channel(1e-9)).information[0] == pytest.approx(5e-19, rel=1e-5, abs=0)


@pytest.mark.parametrize("per_step", [False, True])
def test_contributions_add_up_to_the_difference_of_values(any_mdp, per_step):
    policy = random_policy(any_mdp, per_step=per_step, rng=1)
    a = rb.audit(any_mdp, policy)
    blind = rb.value(any_mdp, open_loop_marginal(any_mdp, policy))
    assert a.open_loop_value == pytest.approx(blind, abs=1e-12)
    assert a.per_state.sum() == pytest.approx(rb.value(any_mdp, policy) - blind, abs=1e-12)
    totals = a.table().sum()[["delta", "myopic", "bound"]]
    np.testing.assert_allclose(totals, [a.delta, a.myopic, a.bound], atol=1e-12)


def test_marginal_matches_the_actions_of_simulated_running_episodes(random_mdp):
    mdp = random_mdp(3, states=4, terminal=True)
    policy = random_policy(mdp, rng=2)
    steps = rb.simulate(mdp, policy, episodes=20_000, rng=0).groupby("step")["action"]
    error = rb.audit(mdp, policy).marginal[:, 1] - steps.mean()
    assert (error.abs() < 4 * steps.sem()).all()


def test_rewards_and_costs_agree_on_adaptive_value():
    shop = inventory()
    mirror = rb.MDP(shop.transitions, rewards=-shop.expected_payoff(0), initial=4, horizon=20)
    cost, reward = (rb.audit(mdp, base_stock(shop, 6)) for mdp in (shop, mirror))
    assert cost.adaptive_value == reward.adaptive_value == reward.delta == -cost.delta > 0
    assert repr(reward).startswith("Adapting helps: it raises the reward")
    assert repr(rb.audit(*wait_invest(5, reverse=True))).startswith("Adapting hurts: it raises")


def test_an_open_loop_policy_earns_nothing():
    a = rb.audit(inventory(), np.tile(np.arange(7) / 21, (13, 1)))
    assert abs(a.delta) < 1e-12 and a.bound < 1e-12
    assert "no difference" in repr(a)


def test_span_ignores_unused_actions_and_unreached_states():
    costs = [[0, 1, 100], [2, 0, 100], [0, 50, 0]]
    mdp = rb.MDP(np.full((3, 3, 3), 1 / 3), costs=costs, initial=[0.5, 0.5, 0], horizon=1)
    assert rb.audit(mdp, [0, 1, 2]).span.tolist() == [2]


def matching_game(horizon, leak=0.0):
    """Naming the state ends the episode, but for a leak. A mistake leads to a lasting trap."""
    transitions = np.zeros((4, 2, 4))
    transitions[[0, 1], [0, 1]] = [leak / 2, leak / 2, 0, 1 - leak]
    transitions[[0, 1, 2, 2], [1, 0, 0, 1], 2] = 1
    costs = [[0, 0], [0, 0], [1, 3], [0, 0]]
    return rb.MDP(transitions, costs=costs, initial=[0.8, 0.2, 0, 0], horizon=horizon, terminal=[3])


def test_the_marginal_is_uniform_once_every_episode_has_ended_and_says_so():
    a = rb.audit(matching_game(5), [0, 1, 0, 0])
    assert a.uniform_steps == 4 and "uniformly" in repr(a)
    assert a.open_loop_value == pytest.approx(2 * 0.8 * 0.2 * 4 * 2)
    assert a.per_step.sum() == pytest.approx(a.delta)


def test_the_marginal_stays_defined_when_the_running_probability_underflows():
    instance = matching_game(400, leak=0.01), [0, 1, 0, 0]
    a = rb.audit(*instance)
    assert rb.theorems.check_covariance_identity(*instance)
    assert a.running[-1] == 0 and a.uniform_steps == 0
    assert a.information[-1] == pytest.approx(np.log(2))


def test_nothing_depends_on_terminal_rows():
    policy = np.array([[0.7, 0.3], [0.1, 0.9], [0.5, 0.5], [0, 0]])
    first = rb.audit(matching_game(5), policy)
    policy[3] = 1, 0
    assert first.table().equals(rb.audit(matching_game(5), policy).table())


def test_a_model_that_starts_in_a_terminal_state():
    mdp = rb.MDP([[[1]]], rewards=[[1]], initial=0, horizon=3, terminal=[0])
    a = rb.audit(mdp, [0])
    assert (a.value, a.delta, a.bound, a.uniform_steps) == (0, 0, 0, 3)


def test_probabilities_whose_products_underflow():
    mdp = rb.MDP(np.full((2, 2, 2), 0.5), costs=np.eye(2), initial=[1, 1e-200], horizon=1)
    assert rb.audit(mdp, [[1, 0], [1, 1e-200]]).bound == pytest.approx(0)
