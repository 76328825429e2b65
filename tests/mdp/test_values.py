from itertools import product

import numpy as np
import pytest

import robust_bps_lib as rb
from robust_bps_lib.examples import garnet, random_policy
from robust_bps_lib.mdp import enumerate_episodes, occupancy, q_values


@pytest.mark.parametrize("per_step", [False, True])
def test_values_and_occupancy_equal_enumeration(any_mdp, per_step):
    policy = random_policy(any_mdp, per_step=per_step, rng=1)
    episodes, chances = enumerate_episodes(any_mdp, policy)
    assert chances.sum() == pytest.approx(1, abs=1e-12)
    assert rb.value(any_mdp, policy) == pytest.approx(chances @ episodes.returns, abs=1e-12)
    mass, q = occupancy(any_mdp, policy), q_values(any_mdp, policy)
    for step, state in np.ndindex(mass.shape):
        there = episodes.running[:, step] & (episodes.states[:, step] == state)
        assert mass[step, state] == pytest.approx(chances[there].sum(), abs=1e-12)
        chosen = there & (episodes.actions[:, step] == 1)
        if chosen.any():
            to_go = np.average(episodes.payoffs[chosen, step:].sum(1), weights=chances[chosen])
            assert q[step, state, 1] == pytest.approx(to_go, abs=1e-12)


def test_optimal_policy_is_the_best_deterministic_one(any_mdp):
    every = (np.eye(2)[np.reshape(actions, (3, 3))] for actions in product([0, 1], repeat=9))
    best = max(any_mdp.sign * rb.value(any_mdp, policy) for policy in every)
    assert any_mdp.sign * rb.value(any_mdp, rb.optimal_policy(any_mdp)) == pytest.approx(best)


@pytest.mark.parametrize("branching", [1, 2, 20])
def test_stopping_once_the_values_settle_changes_no_choice(branching):
    mdp = garnet(20, 4, branching, horizon=200, rng=branching)
    never_stops = mdp.with_transitions([mdp.transitions] * 200)
    np.testing.assert_array_equal(rb.optimal_policy(mdp), rb.optimal_policy(never_stops))


def test_a_tiny_distant_reward_is_found_beside_a_huge_one():
    states = np.arange(32)  # a corridor to state 30, and a rich state 31 that pays once
    moves = np.stack([states, np.minimum(states + 1, 30)], axis=1)
    moves[31] = 0
    rewards = np.zeros((32, 2))
    rewards[30], rewards[31] = 1e-12, 1e12
    mdp = rb.MDP(np.eye(32)[moves], rewards=rewards, initial=0, horizon=40)
    assert rb.value(mdp, rb.optimal_policy(mdp)) == pytest.approx(1e-11, rel=1e-9, abs=0)


def test_sparse_kernel_agrees_with_matrix_powers():
    mdp = garnet(200, 3, 4, horizon=4, rng=0)
    assert not isinstance(mdp.kernel(0), np.ndarray)
    chain, paid = mdp.transitions[:, 1], mdp.payoffs[0, :, 1, 0]
    laws = np.array([mdp.initial @ np.linalg.matrix_power(chain, step) for step in range(4)])
    assert rb.value(mdp, [1] * 200) == pytest.approx(laws.sum(0) @ paid)
    np.testing.assert_allclose(occupancy(mdp, [1] * 200), laws, atol=1e-14)


def test_enumeration_refuses_what_it_cannot_finish():
    with pytest.raises(ValueError, match="limit of 20,000,000"):
        enumerate_episodes(garnet(5, 3, 3, horizon=1000, rng=0), np.full((5, 3), 1 / 3))
