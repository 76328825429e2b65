"""The models and policies that the book uses."""

from robust_bps_lib.examples.constructions import binary_channel, wait_invest
from robust_bps_lib.examples.garnets import garnet, random_policy
from robust_bps_lib.examples.hard_instances import lower_bound_instance, twin_worlds
from robust_bps_lib.examples.inventories import base_stock, inventory
from robust_bps_lib.examples.roads import gridworld, sparse_rewards, two_roads
from robust_bps_lib.examples.sepsis import icu_sepsis

__all__ = [
    "base_stock",
    "binary_channel",
    "garnet",
    "gridworld",
    "icu_sepsis",
    "inventory",
    "lower_bound_instance",
    "random_policy",
    "sparse_rewards",
    "twin_worlds",
    "two_roads",
    "wait_invest",
]
