"""Collecting data for a low-variance estimate, when the simulator may be wrong."""

from robust_bps_lib.behavior.adversary import WorstCase, worst_case
from robust_bps_lib.behavior.baselines import Replications, bpg, monte_carlo, ros
from robust_bps_lib.behavior.double_loop import SearchResult, drvg
from robust_bps_lib.behavior.estimators import episode_estimates
from robust_bps_lib.behavior.evaluation.estimate import Evaluation, evaluate
from robust_bps_lib.behavior.exact import Gradients, kl_gradients, variance, variance_gradients
from robust_bps_lib.behavior.gradients import (
    batch_estimates,
    sampled_behavior_gradient,
    sampled_transition_gradient,
)
from robust_bps_lib.behavior.minimax import Design, design
from robust_bps_lib.behavior.offline_informed import odi
from robust_bps_lib.behavior.parameterizations import (
    LinearSoftmax,
    Network,
    Parameterization,
    Table,
    radial_features,
)
from robust_bps_lib.behavior.rates import RateConstants, rate_constants
from robust_bps_lib.behavior.steps import Adam, RobbinsMonro
from robust_bps_lib.behavior.transition_ascent import AscentResult, ascend_transitions
from robust_bps_lib.behavior.uncertainty import KLPenalty, Scenarios, TVBall

__all__ = [
    "Adam",
    "AscentResult",
    "Design",
    "Evaluation",
    "Gradients",
    "KLPenalty",
    "LinearSoftmax",
    "Network",
    "Parameterization",
    "RateConstants",
    "Replications",
    "RobbinsMonro",
    "Scenarios",
    "SearchResult",
    "TVBall",
    "Table",
    "WorstCase",
    "ascend_transitions",
    "batch_estimates",
    "bpg",
    "design",
    "drvg",
    "episode_estimates",
    "evaluate",
    "kl_gradients",
    "monte_carlo",
    "odi",
    "radial_features",
    "rate_constants",
    "ros",
    "sampled_behavior_gradient",
    "sampled_transition_gradient",
    "variance",
    "variance_gradients",
    "worst_case",
]
