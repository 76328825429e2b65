"""An interval for one-step logs that holds at every sample size, given bounded costs and weights.

The rows are split in two halves, and each half is weighted with the action frequencies of the
other. Given those, its terms (payoff - midpoint) * (1 - w) are independent and bounded, so the
empirical Bernstein inequality applies (Maurer and Pontil 2009, Theorem 4). Hoeffding's inequality
limits the error of the frequencies, and a union bound joins the three statements.
"""

import numpy as np

from robust_bps_lib.adaptivity.auditors.stages import LoggedMarginal


def finite_sample_interval(
    marginal: LoggedMarginal,
    payoff_range: tuple[float, float],
    min_propensity: float,
    level: float,
) -> tuple[float, float]:
    log, size = marginal.log, len(marginal.cell)
    low, high = _checked_bounds(marginal, payoff_range, min_propensity)
    if size < 4:
        return float(low - high), float(high - low)
    centered = log.payoff - (low + high) / 2
    if marginal.known is not None:
        parts, failure, margin = [(np.arange(size), marginal.known[0])], 1 - level, 0.0
    else:
        halves = np.arange(0, size - 1, 2), np.arange(1, size, 2)
        counts = [np.bincount(log.action.codes[rows], minlength=len(log.action)) for rows in halves]
        parts = [
            (rows, other / len(rows)) for rows, other in zip(halves, counts[::-1], strict=True)
        ]
        failure = (1 - level) / 3
        margin = (high - low) * np.sqrt(np.log(2 / failure) / (4 * (size // 2)))
    center, exponent = 0.0, np.log(4 / failure)
    for rows, frequencies in parts:
        terms = centered[rows] * (1 - frequencies[log.action.codes[rows]] / log.propensity[rows])
        reach = (high - low) * max(frequencies.max() / min_propensity - 1, 1)
        bound = np.sqrt(2 * terms.var(ddof=1) * exponent / len(rows))
        bound += 7 * reach * exponent / (3 * (len(rows) - 1))
        center, margin = center + terms.mean() / len(parts), margin + bound / len(parts)
    return float(max(center - margin, low - high)), float(min(center + margin, high - low))


def _checked_bounds(
    marginal: LoggedMarginal, payoff_range: tuple[float, float], min_propensity: float
) -> tuple[float, float]:
    log = marginal.log
    if log.horizon > 1 or log.groups is not None or log.clusters is not None:
        raise ValueError("payoff_range= needs independent rows: no episodes, clusters or groups")
    ends = np.asarray(payoff_range, dtype=float)
    if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] > ends[1]:
        raise ValueError(f"payoff_range must be finite (lowest, highest); got {payoff_range!r}")
    if not 0 < min_propensity <= 1:
        raise ValueError(f"min_propensity must be above 0 and at most 1; got {min_propensity!r}")
    least = log.propensity if log.probabilities is None else log.probabilities.min(axis=0)
    for name, values, outside in [
        ("payoff_range", log.payoff, (log.payoff < ends[0]) | (log.payoff > ends[1])),
        ("min_propensity", least, least < min_propensity * (1 - 1e-6)),
    ]:
        if outside.any():
            row = int(outside.argmax())
            raise ValueError(f"{log.where(row)} has {values[row]:g}, which {name}= rules out")
    return ends[0], ends[1]
