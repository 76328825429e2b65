import numpy as np
import pytest

import robust_bps_lib as rb


@pytest.fixture(scope="module")
def sepsis():
    return rb.examples.icu_sepsis(horizon=50)


def test_published_values(sepsis):
    mdp, clinicians = sepsis
    long = mdp.with_horizon(300)
    policies = [np.full((716, 25), 1 / 25), clinicians, rb.optimal_policy(long)]
    values = [rb.value(long, policy) for policy in policies]
    assert values == pytest.approx([0.78007, 0.78184, 0.87514], abs=6e-6)


def test_the_myopic_audit_has_the_wrong_sign(sepsis):
    audit = rb.audit(*sepsis)
    found = [audit.value, audit.open_loop_value, audit.delta, audit.myopic]
    assert found == pytest.approx([0.777809, 0.778955, -0.001145, 0.003551], abs=6e-7)


def test_the_model_is_the_package_s_environment(sepsis):
    from icu_sepsis.envs.sepsis import ICUSepsisEnv

    mdp, clinicians = sepsis
    env, rng, survived = ICUSepsisEnv(seed=0), np.random.default_rng(0), np.zeros(2000)
    live = mdp.alive
    assert np.array_equal(env.dynamics["r_mat"][live], mdp.payoffs[0, live])
    for episode in range(len(survived)):
        state, _ = env.reset()
        for _ in range(mdp.horizon):
            action = rng.choice(25, p=clinicians[state])
            state, survived[episode], done, _, _ = env.step(divmod(action, 5))
            if done:
                break
    value, variance = rb.value(mdp, clinicians), rb.variance(mdp, clinicians, clinicians)
    squares = (survived - value) ** 2
    assert abs(survived.mean() - value) < 4 * np.sqrt(variance / len(survived))
    assert abs(squares.mean() - variance) < 4 * squares.std() / np.sqrt(len(survived))
