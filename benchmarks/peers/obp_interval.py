"""Time Open Bandit Pipeline's IPW interval, with 100 resamples, on a log of the given size."""

import json
import sys

import numpy as np
from harness import best_time
from obp.ope import InverseProbabilityWeighting

rows, actions = map(int, sys.argv[1:])
rng = np.random.default_rng(0)
log = {
    "reward": rng.random(rows),
    "action": rng.integers(actions, size=rows),
    "pscore": rng.uniform(0.02, 0.5, rows),
    "action_dist": np.full((rows, actions, 1), 1 / actions),
}
estimator = InverseProbabilityWeighting()
seconds = best_time(
    lambda: estimator.estimate_interval(**log, n_bootstrap_samples=100, random_state=0), budget=4
)
print(json.dumps(seconds))
