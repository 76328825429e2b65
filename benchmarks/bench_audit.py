"""Exact audits, open-loop search, and information from data."""

from functools import partial

import numpy as np
from harness import best_time, report

import robust_bps_lib as rb
from robust_bps_lib import adaptivity, examples


def models() -> None:
    large = examples.garnet(716, 25, 86, horizon=50, rng=0)  # the size and density of ICU-Sepsis
    seconds = best_time(partial(rb.audit, large, examples.random_policy(large, rng=0)))
    report("`audit`, 716 states, 25 actions, H = 50", seconds, "2 s", seconds < 2)

    for scale in (1, 10):
        build = partial(examples.inventory, capacity=12 * scale, max_order=6 * scale)
        shop = build()
        policy = examples.base_stock(shop, 6, noise=1)
        size = f"{shop.n_states} states, {shop.n_actions} actions, H = 20"
        report(f"`inventory`, {size}", best_time(build, budget=0.2))
        for function, *arguments in [
            (examples.base_stock, 6),
            (rb.audit, policy),
            (adaptivity.open_loop_marginal, policy),
            (adaptivity.best_open_loop,),
            (adaptivity.regret_split, policy),
            (adaptivity.gap_bound,),
            (adaptivity.rate_bound, 0.1),
            (adaptivity.subgaussian_bound, policy),
        ]:
            seconds = best_time(partial(function, shop, *arguments), budget=0.3)
            report(f"`{function.__name__}`, {size}", seconds)


def data() -> None:
    rng = np.random.default_rng(0)
    for rows in (10_000, 100_000):
        states, actions = rng.normal(size=(rows, 3)), rng.integers(3, size=rows)
        probabilities = rng.dirichlet(np.ones(3), size=rows)
        for function, *arguments in [
            (adaptivity.pathwise_split, states, probabilities),
            (adaptivity.plugin_information, states[:, 0].round(1), actions),
            (adaptivity.propensity_information, probabilities),
            (adaptivity.knn_information, states, actions),
        ]:
            seconds = best_time(partial(function, *arguments), budget=0.3)
            report(f"`{function.__name__}`, {rows:,} rows", seconds)


if __name__ == "__main__":
    models()
    data()
