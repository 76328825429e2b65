"""Reading a log of decisions, and the weights and intervals that every estimate from one uses."""

from robust_bps_lib.logs.intervals import NotEnoughData, influence_interval
from robust_bps_lib.logs.log import Log
from robust_bps_lib.logs.reading import read_log
from robust_bps_lib.logs.weights import effective_size

__all__ = ["Log", "NotEnoughData", "effective_size", "influence_interval", "read_log"]
