import gymnasium
import numpy as np
import pytest
from scipy.optimize import linprog

import robust_bps_lib as rb
from robust_bps_lib.examples.garnets import garnet


def best_in_ball(direction, center, allowed, radius):
    """max direction · p over the ball, by a linear programme in the mass added and removed."""
    n = len(center)
    solution = linprog(
        np.concatenate([-direction, direction]),
        A_ub=[[1] * n + [0] * n],
        b_ub=[radius],
        A_eq=[[1] * n + [-1] * n],
        b_eq=[0],
        bounds=[(0, float(ok)) for ok in allowed] + [(0, mass) for mass in center],
    )
    return direction @ center - solution.fun


@pytest.mark.parametrize("support", [None, "simulator", [True, False, False, True, False]])
@pytest.mark.parametrize("radius", [0, 0.05, 0.4, 1])
def test_projection_is_the_nearest_point_of_the_ball(radius, support):
    mdp, ball = garnet(5, 2, 3, rng=0), rb.TVBall(radius, support=support)
    scales = np.geomspace(0.01, 30, 10).reshape(5, 2, 1)
    table = mdp.transitions + scales * np.random.default_rng(1).normal(size=(5, 2, 5))
    nearest = ball.project(mdp, table)
    assert ball.contains(mdp, nearest)
    np.testing.assert_allclose(nearest.sum(-1), 1)
    for row in np.ndindex(5, 2):  # no point of the ball lies further along the residual
        residual = table[row] - nearest[row]
        best = best_in_ball(residual, mdp.transitions[row], ball.allowed(mdp)[row], radius)
        assert residual @ nearest[row] == pytest.approx(best, abs=1e-9)


def test_no_reward_is_invented():
    cliff = rb.MDP.from_gymnasium(gymnasium.make("CliffWalking-v1"), horizon=5)
    with pytest.raises(ValueError, match="unknown.*support="):
        rb.TVBall(0.1).allowed(cliff)
    for ball in (rb.TVBall(0), rb.TVBall(0.1, support="simulator")):
        assert (ball.allowed(cliff) == (cliff.transitions > 0)).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rb.TVBall(-0.1), "radius"),
        (lambda: rb.TVBall(np.nan), "radius"),
        (lambda: rb.TVBall(0.1, support="near"), "support"),
        (lambda: rb.TVBall(0.1, support=[0, 2]), r"support\[1\] is 2"),
        (lambda: rb.TVBall(0.1, support=[1, 1]).allowed(garnet(3, 2, 2)), "support has shape"),
        (lambda: rb.KLPenalty(0), "eta"),
        (lambda: rb.Scenarios([]), "at least one"),
        (lambda: rb.Scenarios([np.eye(2)]), r"models\[0\] is a ndarray"),
        (lambda: rb.Scenarios([garnet(3, 2, 2), garnet(4, 2, 2)]), r"models\[1\] has n_states 4"),
    ],
)
def test_bad_sets_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
