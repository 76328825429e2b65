import numpy as np
import pytest

import robust_bps_lib as rb
from robust_bps_lib.behavior import bpg, monte_carlo, ros
from robust_bps_lib.examples import gridworld, random_policy, two_roads


def test_monte_carlo_and_ros_without_feedback_have_the_exact_variance(any_mdp):
    target = random_policy(any_mdp, per_step=any_mdp.per_step, rng=0)
    size = {"episodes": 3, "replications": 4000, "rng": 0}
    for result in monte_carlo(any_mdp, target, **size), ros(any_mdp, target, step=0, **size):
        assert abs(result.error - rb.variance(any_mdp, target, target)) < 4 * result.standard_error


def test_ros_second_action_has_the_published_probability():
    bandit = rb.MDP([[[1], [1]]], rewards=[[0, 1]], initial=0, horizon=1)
    first, second = ros(
        bandit, [[0.7, 0.3]], episodes=2, replications=40_000, step=2, rng=0
    ).returns.T
    odds = 0.3 / 0.7 * np.exp(2 * 0.6)  # after action 0 the surpluses are (0.3, −0.3)
    seen = second[first == 0]
    assert abs(seen.mean() - odds / (1 + odds)) < 4 * 0.5 / np.sqrt(len(seen))


def test_ros_beats_monte_carlo_on_its_authors_gridworld():
    grid, uniform = gridworld(horizon=30), np.full((16, 4), 0.25)
    result = ros(grid, uniform, episodes=40, rng=0)
    assert result.error + 4 * result.standard_error < rb.variance(grid, uniform, uniform)


def test_ros_never_plays_what_the_target_does_not():
    bandit = rb.MDP([[[1], [1], [1]]], rewards=[[9, 1, 9]], initial=0, horizon=5)
    assert (ros(bandit, [1], episodes=5, rng=0).returns == 5).all()


def test_bpg_trusts_the_simulator_and_pays_for_it():
    uniform = np.full((3, 2), 0.5)
    result = bpg(two_roads(), uniform, rng=0)
    assert 0.0736 < result.variance < 0.188 / 2  # the optimum, and half of on-policy's
    assert rb.worst_case(two_roads(), uniform, result.behavior, rb.TVBall(0.2)).variance > 0.2475


def test_bpg_with_nothing_to_learn_stays_put():
    idle = rb.MDP([[[1], [1]]], rewards=[[0, 0]], initial=0, horizon=2)
    assert bpg(idle, [[0.3, 0.7]], iterations=3, rng=0).behavior[0] == pytest.approx([0.3, 0.7])


def test_endless_work_is_refused():
    with pytest.raises(ValueError, match="past the limit"):
        ros(two_roads(), np.full((3, 2), 0.5), episodes=10**9)
