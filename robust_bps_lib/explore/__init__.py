"""Figures and explorers for notebooks and built pages. Needs the `notebooks` extra."""

from robust_bps_lib.explore.canvas import Panel
from robust_bps_lib.explore.controls import Choice, Slider
from robust_bps_lib.explore.explorer import Explorer, Figure
from robust_bps_lib.explore.style import Color

__all__ = ["Choice", "Color", "Explorer", "Figure", "Panel", "Slider"]
