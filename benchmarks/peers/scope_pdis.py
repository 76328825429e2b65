"""Time SCOPE-RL's per-decision estimate and bootstrap interval on the arrays in an .npz file."""

import json
import sys

import numpy as np
from harness import best_time
from scope_rl.ope.discrete import PerDecisionImportanceSampling

arrays = dict(np.load(sys.argv[1]))
arrays["step_per_trajectory"] = int(arrays["step_per_trajectory"])
estimator = PerDecisionImportanceSampling()


def estimate(**options):
    value = estimator.estimate_policy_value(**arrays)
    estimator.estimate_interval(**arrays, ci="bootstrap", random_state=0, **options)
    return value


times = {
    "default": best_time(estimate),
    "hundred": best_time(lambda: estimate(n_bootstrap_samples=100)),
}
print(json.dumps({"value": estimate(n_bootstrap_samples=1), **times}))
