"""Finite-horizon models: their exact values, and episodes drawn or listed from them."""

from robust_bps_lib.mdp.enumeration import enumerate_episodes
from robust_bps_lib.mdp.model import MDP, Lottery
from robust_bps_lib.mdp.moments import trajectory_log_moment
from robust_bps_lib.mdp.sampling import Episodes, rollout, simulate
from robust_bps_lib.mdp.values import occupancy, optimal_policy, q_values, value

__all__ = [
    "Episodes",
    "Lottery",
    "MDP",
    "enumerate_episodes",
    "occupancy",
    "optimal_policy",
    "q_values",
    "rollout",
    "simulate",
    "trajectory_log_moment",
    "value",
]
