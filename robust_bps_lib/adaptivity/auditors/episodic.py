"""The default auditor for episodes without a Markov state: normalised per-decision weights.

The marginal's payoff at step t is estimated by the mean of the logged payoffs, weighted by the
product of marginal / propensity up to t. An episode that has ended keeps its last weight and pays
nothing. This assumes nothing about the dynamics, and so inherits the exponential growth of
audit-5.6. It refuses when the weights have collapsed.
"""

import numpy as np

from robust_bps_lib.adaptivity.auditors.result import Estimate
from robust_bps_lib.adaptivity.auditors.stages import SMALLEST_PROPENSITY, LoggedMarginal
from robust_bps_lib.logs.intervals import NotEnoughData, influence_interval, unseen_spread
from robust_bps_lib.logs.log import Log
from robust_bps_lib.logs.weights import effective_size, running_weights

MIN_EFFECTIVE = 30  # effective episodes; benchmarks/coverage.py measures the coverage this gives
THIN = 10  # a step that fewer episodes reach says little about what follows it
MAX_OUTLIVING = 0.05  # how much likelier than the policy the marginal may be to reach such a step
OUTLIVES = "the open-loop marginal often outlasts all but a few of the logged episodes"


def normalized_episodes(marginal: LoggedMarginal) -> Estimate:
    log = marginal.log
    running = running_weights(log, marginal.ratios)
    if not log.tiny and (reason := collapse(marginal, running)):
        raise NotEnoughData(reason)
    final, size, returns = running[log.ends], len(log.ends), log.totals(log.payoff)
    totals = _step_totals(log, running)
    means = np.bincount(log.step, running * log.payoff) / totals.clip(1e-300)
    if log.tiny:
        return Estimate(returns.mean() - means.sum(), np.zeros(size), final)
    terms = running * (log.payoff - means[log.step]) / totals[log.step]
    after_end = np.append(np.cumsum((means / totals)[::-1])[::-1], 0)
    terms[log.ends] -= final * after_end[log.lengths]
    own = log.totals(terms)
    from_here = own[log.episode] - log.running_totals(terms) + terms
    through_marginal = marginal.influence(from_here / np.maximum(marginal.chosen, 1e-100))
    centered, shares = returns - returns.mean(), final / final.sum()
    influence = (centered / size - own) / (1 - shares) - log.totals(through_marginal)
    # Weights that average less than 1 have missed some of the marginal's episodes.
    deficit = 1 - influence_interval(final.mean(), (final - final.mean()) / size, log.clusters)[1]
    unseen = max(deficit, 0) + _outliving(log, running)
    # So have weights that are more even than their steps imply.
    shortfall = max(effective_size(final) / expected_size(marginal, running) - 1, 0)
    spread = unseen_spread(1 / size - shares, returns - means.sum(), centered)
    # Normalising gives the missing weight the average return, but it belongs to episodes heavier
    # than any logged. They are allowed to depart from it twice as far as the heaviest logged do.
    heavy = np.average(returns - means.sum(), weights=shares**2)
    return Estimate(
        delta=returns.mean() - means.sum(),
        influence=influence - influence.mean(),
        weights=final,
        spread=np.hypot(spread, np.sqrt(shortfall * (own @ own))),
        slack=2 * unseen * returns.std(),
        correction=-2 * max(1 - final.mean(), 0) * heavy,
    )


def collapse(marginal: LoggedMarginal, running: np.ndarray) -> str | None:
    """Why the products of weights cannot carry an interval, or None if they can."""
    log = marginal.log
    final = running[log.ends]
    size = len(final)
    expected, observed = expected_size(marginal, running), effective_size(final)
    # A log that happened to catch a heavy episode has a wide interval: it need not be refused.
    if min(expected, 10 * observed) < min(MIN_EFFECTIVE, size / 2):
        effective = min(expected, observed)
        worth = f"about {effective:.0f}" if effective >= 1 else "less than one"
        return f"weighted over {log.horizon} steps, the {size:,} episodes are worth {worth}"
    if not 0.5 < final.mean() < 2:
        return f"the episodes' weights average {final.mean():.2g} where they should average 1"
    if _outliving(log, running) > MAX_OUTLIVING:
        return OUTLIVES
    return None


def expected_size(marginal: LoggedMarginal, running: np.ndarray) -> float:
    """The effective number of episodes, from each step's growth in the weights' second moment.

    The products' own variance cannot be trusted, since it lies in episodes too rare to have been
    logged. A single step's is well estimated. We take it in the states that the policy visits and
    in those that the marginal visits, and keep the larger.
    """
    log, squares = marginal.log, marginal.ratios**2
    if log.probabilities is not None:  # then actions that were not drawn count too
        squares = sum(
            marginal.mean(column) ** 2 / np.maximum(column, SMALLEST_PROPENSITY)
            for column in log.probabilities
        )
    before = np.where(log.step == 0, 1, np.roll(running, 1))
    totals = np.append(len(log.starts), _step_totals(log, running)[:-1]).clip(1e-100)
    plain = np.bincount(log.step, squares - 1) / len(log.starts)
    weighted = np.bincount(log.step, before * (squares - 1)) / totals
    return len(log.starts) * np.exp(-np.log1p(np.maximum(plain, weighted).clip(0)).sum())


def _step_totals(log: Log, running: np.ndarray) -> np.ndarray:
    """The sum of all episodes' weights at each step, ended ones included."""
    ended = np.bincount(log.lengths, running[log.ends])
    return np.bincount(log.step, running) + np.cumsum(ended)[:-1]


def _outliving(log: Log, running: np.ndarray) -> float:
    """How much likelier the marginal is than the policy to reach the thinly logged steps."""
    counts = np.bincount(log.step)
    if counts[-1] >= THIN:
        return 0.0
    step = int(np.argmax(counts < THIN))
    reach = (
        running[np.flatnonzero(log.step == step) - 1].sum() / _step_totals(log, running)[step - 1]
    )
    return max(reach - counts[step] / counts[0], 0.0)
