import pandas as pd
import pytest

import robust_bps_lib as rb
from robust_bps_lib.examples import base_stock, inventory, lower_bound_instance, twin_worlds
from robust_bps_lib.mdp.enumeration import enumerate_episodes


@pytest.mark.parametrize("p, ratio", [(0.2, 0.7346), (0.1, 0.7381), (0.05, 0.7399), (0.02, 0.7409)])
def test_exact_error_of_the_plain_mean_lies_in_the_published_range(p, ratio):
    mdp, policy = lower_bound_instance(p)
    episodes, probabilities = enumerate_episodes(mdp, policy)
    samples = episodes.returns * (1 - 0.5 / episodes.action_entries(policy)[:, 0])
    variance = probabilities @ (samples + 0.1 * (1 - 2 * p) / 4) ** 2
    chi2 = rb.adaptivity.chi_square(mdp, policy).trajectory
    assert (variance / chi2) ** 0.5 == pytest.approx(ratio, abs=5e-5)


def test_twin_shops_write_the_same_log_and_reach_opposite_verdicts():
    shop = inventory()
    policy = base_stock(shop, 6)
    worlds = twin_worlds(shop, policy, shift=-5)
    pd.testing.assert_frame_equal(*(rb.simulate(w, policy, episodes=50, rng=0) for w in worlds))
    assert rb.audit(worlds[0], policy).delta < 0 < rb.audit(worlds[1], policy).delta


def test_a_policy_that_explores_has_no_twin():
    with pytest.raises(ValueError, match="no twin"):
        twin_worlds(*lower_bound_instance(1e-12))
