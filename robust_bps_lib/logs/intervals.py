"""Confidence intervals from each observation's influence on an estimate.

If an estimate's error is close to a sum of independent terms z_c, one per cluster, its variance
is close to Σ z_c². With importance weights a few terms often carry most of that sum, and the
normal interval is then too short in two ways, both repaired here:

- the variance is itself uncertain, so the quantile is Student's, with Satterthwaite's degrees of
  freedom estimated from the fourth powers of the z_c;
- a sample that is short of large terms has a low estimate *and* a low variance, so the side with
  the long tail is extended by the first Edgeworth term of the Studentised mean.
"""

from numbers import Real

import numpy as np
from scipy.special import ndtri, stdtrit

__all__ = ["NotEnoughData", "influence_interval"]

MIN_EPISODES = 30
MIN_CLUSTERS = 8


class NotEnoughData(ValueError):
    """The log is too small for an interval that covers at its stated level.

    >>> issubclass(NotEnoughData, ValueError)
    True
    """

    def __str__(self) -> str:
        return f"more data is needed: {self.args[0]}"


def check_level(level: float) -> None:
    if not isinstance(level, Real) or not 0.5 <= level < 1:
        raise ValueError(f"level must be at least 0.5 and below 1, such as 0.95; got {level!r}")


def require_sample(episodes: int, clusters: np.ndarray | None, unit: str) -> None:
    """Refuse a sample with too few independent parts to estimate a variance."""
    if episodes < MIN_EPISODES:
        raise NotEnoughData(f"an interval takes {MIN_EPISODES} rows or episodes; got {episodes}")
    if clusters is not None:
        sizes = np.bincount(clusters)
        if np.count_nonzero(sizes) < MIN_CLUSTERS or sizes.max() > episodes / 2:
            raise NotEnoughData(
                f"column {unit!r} has {np.count_nonzero(sizes)} distinct values, the commonest in "
                f"{sizes.max() / episodes:.0%} of the log. Rows that share one are not "
                f"independent, and an interval takes {MIN_CLUSTERS}, none with more than half"
            )


def influence_interval(
    estimate: float,
    influence: np.ndarray,
    clusters: np.ndarray | None = None,
    *,
    level: float = 0.95,
    spread: float = 0.0,
) -> tuple[float, float]:
    """Interval for an estimate whose error is about `influence.sum()`.

    `influence` (E,) is centred: for a mean it is (x - x.mean()) / E. `clusters` (E,) holds integer
    codes. `spread` is a further standard deviation, independent of the rest.

    >>> x = np.arange(100.0)
    >>> np.round(influence_interval(x.mean(), (x - x.mean()) / 100), 1)
    array([43.7, 55.3])
    """
    count = float(len(influence))
    if clusters is not None:
        shares = np.bincount(clusters) / count
        count = float(1 / (shares @ shares))
        # A large cluster pulls the estimate towards itself: undo that, as the jackknife does.
        influence = np.bincount(clusters, influence) / np.maximum(1 - shares, 1e-9)
        influence = influence[shares > 0] * np.sqrt(1 - 1 / np.count_nonzero(shares))
    scale = max(influence.max(), -influence.min(), spread)
    if scale == 0:
        return float(estimate), float(estimate)
    terms = influence / scale
    squares = terms * terms
    variance = squares.sum() * (1 + (clusters is None) / max(count - 1, 1)) + (spread / scale) ** 2
    wobble = max(squares @ squares - squares.sum() ** 2 / len(terms), 1e-300) / variance**2
    freedom = max(1 / max(wobble / 2, 1 / max(count - 1, 1)), 1)
    tail = (1 + level) / 2
    half = stdtrit(freedom, tail)
    lean = (squares @ terms) / variance**1.5 * (2 * ndtri(tail) ** 2 + 1) / 6
    error = scale * np.sqrt(variance)
    below, above = half - min(lean, 0), half + max(lean, 0)
    return float(estimate - below * error), float(estimate + above * error)


def unseen_spread(coefficients: np.ndarray, residuals: np.ndarray, pool: np.ndarray) -> float:
    """Standard deviation to add to Σ coefficient × residual for outcomes it happened to miss.

    Twenty heavily weighted rows with no click among them look noiseless. Had they drawn their
    residuals from `pool`, the variance would be Σ coefficient² × mean(pool²). We make up the
    shortfall, but by no more than two typical large terms, since a sample seldom misses
    more. The allowance therefore fades as the log grows.
    """
    size, scale = np.abs(coefficients).max(), np.abs(pool).max()
    if size == 0 or scale == 0:
        return 0.0
    weights, outcomes = np.square(coefficients / size), np.square(pool / scale)
    shortfall = weights.sum() * outcomes.mean() - weights @ np.square(residuals / scale)
    large_term = (weights @ weights / weights.sum()) * (outcomes @ outcomes / outcomes.sum())
    return float(size * scale * np.sqrt(np.clip(shortfall, 0, 2 * large_term)))
