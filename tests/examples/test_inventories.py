import numpy as np
import pytest
from scipy.stats import poisson

from robust_bps_lib.examples import base_stock, binary_channel, inventory, wait_invest


@pytest.mark.parametrize("demand", [0, 2.5, 40, [0.2, 0, 0.8], np.full(10, 0.1)])
def test_tables_match_a_sum_over_demands(demand):
    prices = {"order_cost": 2, "holding_cost": 0.3, "lost_sale_cost": 5}
    shop = inventory(capacity=5, max_order=3, demand=demand, **prices)
    law = poisson.pmf(np.arange(200), demand) if np.isscalar(demand) else demand
    transitions, costs = np.zeros((6, 4, 6)), np.zeros((6, 4))
    for stock, order, wanted in np.ndindex(6, 4, len(law)):
        left = min(stock + order, 5) - wanted
        transitions[stock, order, max(left, 0)] += law[wanted]
        costs[stock, order] += law[wanted] * (2 * order + max(0.3 * left, -5 * left))
    np.testing.assert_allclose(shop.transitions, transitions, atol=1e-12)
    np.testing.assert_allclose(shop.expected_payoff(0), costs, atol=1e-10)


def test_noise_runs_from_the_plain_rule_to_uniform_orders():
    shop = inventory()
    assert (base_stock(shop, 6, noise=1e-320) == base_stock(shop, 6)).all()
    np.testing.assert_allclose(base_stock(shop, 6, noise=1e12), 1 / 7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: inventory(demand=-1), "demand"),
        (lambda: inventory(demand=[0.5, 0.6]), "demand"),
        (lambda: inventory(demand=np.eye(2)), "demand has shape"),
        (lambda: inventory(capacity=3), "initial_stock"),
        (lambda: inventory(capacity=10**6), "limit"),
        (lambda: inventory(holding_cost=np.nan), "holding_cost"),
        (lambda: base_stock(inventory(), 2.5), "level"),
        (lambda: base_stock(inventory(), 6, noise=-1), "noise"),
        (lambda: binary_channel(1.5), "epsilon"),
        (lambda: wait_invest(np.inf), "m must"),
    ],
)
def test_bad_parameters(call, message):
    with pytest.raises(ValueError, match=message):
        call()
