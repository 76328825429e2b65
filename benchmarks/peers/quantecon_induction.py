"""QuantEcon's backward induction on saved tables. Arguments: the .npz file and the horizon."""

import json
import sys

import numpy as np
from harness import best_time
from quantecon.markov import DiscreteDP, backward_induction

tables, horizon = np.load(sys.argv[1]), int(sys.argv[2])
problem = DiscreteDP(tables["rewards"], tables["transitions"], 1)
values, _ = backward_induction(problem, horizon)  # also compiles it
seconds = best_time(lambda: backward_induction(problem, horizon))
print(json.dumps({"seconds": seconds, "value": values[0].mean()}))
