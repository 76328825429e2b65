"""The auditing paper's auditors, as published.

Each episode gives Y = L * (1 - W): its total payoff L, and the product W of marginal / propensity
over its steps. The mean of Y is the IPW auditor for one step (audit-5.3) and the trajectory
auditor for several (audit-5.6). The paper's guarantees are for the median of block means of Y.
"""

import math
from dataclasses import replace

import numpy as np

from robust_bps_lib.adaptivity.auditors.episodic import collapse
from robust_bps_lib.adaptivity.auditors.result import Estimate
from robust_bps_lib.adaptivity.auditors.stages import LoggedMarginal
from robust_bps_lib.logs.intervals import NotEnoughData
from robust_bps_lib.logs.weights import running_weights


def published_mean(marginal: LoggedMarginal) -> Estimate:
    log = marginal.log
    running = running_weights(log, marginal.ratios)
    weights, totals = running[log.ends], log.totals(log.payoff)
    terms = totals * (1 - weights) / len(totals)
    slopes = (totals * weights)[log.episode] / np.maximum(marginal.chosen, 1e-100) / len(totals)
    influence = terms - terms.mean() - log.totals(marginal.influence(slopes))
    reason = collapse(marginal, running) if log.horizon > 1 and not log.tiny else None
    notes = (f"Neither the estimate nor its interval can be trusted: {reason}.",) if reason else ()
    return Estimate(terms.sum(), influence, weights, notes=notes, collapsed=bool(reason))


def median_of_means(marginal: LoggedMarginal, level: float) -> tuple[Estimate, float]:
    """The median of ceil(8 ln(1 / eta)) consecutive block means, and the paper's half-width.

    That half-width is 2 * max|L| * sqrt(chi^2 / block size), here with the sample's chi^2 and L.
    """
    estimate, totals = published_mean(marginal), marginal.log.totals(marginal.log.payoff)
    blocks = math.ceil(8 * math.log(1 / (1 - level)))
    size = len(totals) // blocks
    if size == 0:
        raise NotEnoughData(f"median of means takes {blocks} blocks; got {len(totals)} episodes")
    gaps = 1 - estimate.weights
    means = (totals * gaps)[: blocks * size].reshape(blocks, size).mean(axis=1)
    half_width = 2 * np.abs(totals).max() * np.sqrt(np.mean(gaps**2) / size)
    return replace(estimate, delta=np.median(means)), float(half_width)
