"""A target policy's value, from a log that any behaviour policy collected.

The estimate is the plain mean of one unbiased estimate per episode, the very quantity whose
variance `variance` computes and `design` minimises. Its interval starts from the spread of those
estimates, and widens for what that spread can hide: rare sequences of actions, untried actions,
and outcomes that a seldom tried action has not yet shown.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robust_bps_lib.behavior.estimators import DEFAULT_ESTIMATOR, check_estimator, episode_estimates
from robust_bps_lib.behavior.evaluation.blind_spots import BlindSpots
from robust_bps_lib.behavior.evaluation.situations import Situations, read_q, read_target
from robust_bps_lib.behavior.evaluation.splicing import Splices
from robust_bps_lib.logs.intervals import (
    NotEnoughData,
    check_level,
    influence_interval,
    require_sample,
)
from robust_bps_lib.logs.reading import Log, read_log
from robust_bps_lib.mdp.tables import MAX_MAGNITUDE, Array

__all__ = ["Evaluation", "evaluate"]

MAX_HIDDEN_VARIANCE = 100  # refuse a log whose episodes show under 1% of the variance


@dataclass(frozen=True, repr=False)
class Evaluation:
    """An estimate of a policy's value, in the log's own units. Returned by `evaluate`.

    >>> log = pd.DataFrame({"action": [0, 1] * 50, "reward": [0, 1] * 50, "propensity": 0.5})
    >>> evaluate(log, [[0.25, 0.75]]).value
    0.75
    """

    kind: str  #: "reward" or "cost"
    value: float
    interval: tuple[float, float]
    level: float
    estimator: str
    variance: float  #: sample variance of one episode's estimate; `variance` gives the exact one
    episodes: int
    unit: str  #: what the interval takes to be independent

    def __repr__(self) -> str:
        low, high = self.interval
        digits = int(np.clip(2 + np.log10(max(abs(self.value) / (high - low), 1)), 4, 15))
        return (
            f"The target's expected {self.kind} is {self.value:.{digits}g} "
            f"({100 * self.level:g}% interval {low:.{digits}g} to {high:.{digits}g}).\n"
            f"Estimator {self.estimator!r} on {self.episodes:,} episodes, "
            f"taking each {self.unit} as independent."
        )


def evaluate(
    log: pd.DataFrame,
    target: Any,
    *,
    estimator: str = DEFAULT_ESTIMATOR,
    q: Any = None,
    level: float = 0.95,
    action: Hashable | None = None,
    reward: Hashable | None = None,
    cost: Hashable | None = None,
    propensity: Hashable | None = None,
    prob: str = "prob_",
    episode: Hashable | None = None,
    step: Hashable | None = None,
    state: Hashable | None = None,
    done: Hashable | None = None,
    cluster: Hashable | None = None,
) -> Evaluation:
    """Estimate the expected total reward or cost of `target` by importance sampling.

    Raises ValueError if the behaviour policy lacks an action that the target needs, or if the log
    is too small for an interval that covers. With only the chosen action's propensity logged, a
    small gap in states that seldom recur cannot be seen.

    Parameters
    ----------
    log
        One row per decision, as `simulate` writes it.
    target
        An (S,A) or (H,S,A) array, or (S,) actions, which the log's integer states and actions
        index directly. For any labels: a DataFrame of states by actions, whose index has a first
        level named "step" if it changes from step to step; a Series of each state's action; or a
        dict from each state to its action, or to a dict of its actions' probabilities.
    estimator
        "is" (whole episodes), "pdis" (per decision) or "dr" (doubly robust).
    q
        For "dr", a guess of the target's action values, as an array or a DataFrame laid out like
        `target`. It must not be fitted to this log: `q_values(simulator, target)` will do.
    level
        The interval's coverage.
    action, reward, cost, propensity, prob, episode, step, state, done, cluster
        Other names for the log's columns, as in `audit_logs`.

    Examples
    --------
    >>> from robust_bps_lib import MDP, simulate
    >>> coin = MDP([[[1], [1]]], rewards=[[0, 1]], initial=0, horizon=2)
    >>> evaluate(simulate(coin, [[0.4, 0.6]], episodes=1000, rng=0), [[0.5, 0.5]])
    The target's expected reward is ... (95% interval 0.9... to 1.0...).
    Estimator 'is' on 1,000 episodes, taking each episode as independent.
    """
    check_estimator(estimator)
    check_level(level)
    if (q is None) == (estimator == "dr"):
        raise ValueError('q and estimator="dr" go together: try q=q_values(simulator, target)')
    data = read_log(
        log,
        action=action,
        reward=reward,
        cost=cost,
        propensity=propensity,
        prob=prob,
        episode=episode,
        step=step,
        state=state,
        done=done,
        cluster=cluster,
        by=[],
    )
    situations = Situations.of(data)
    table, actions = read_target(target, situations)
    splices = Splices(situations, table)
    spots = BlindSpots(splices, table, actions)
    spots.require_support()
    require_sample(len(data.starts), data.clusters, data.unit)

    columns, terms = {"payoffs": data.payoff}, data.payoff
    guesses = np.zeros(len(table) + 1)  # of each situation's value, and of the episode's end
    if q is not None:
        q = read_q(q, situations, table, actions)
        guesses[:-1] = np.vecdot(table, q)
        columns |= {"q": q.take(spots.entry), "v": guesses[situations.of_row]}
        terms = data.payoff - columns["q"] + guesses[splices.successor]
    estimates = _estimates(data, splices.ratios, columns, estimator)
    bias, noise = spots.allowances(_missed(level))
    if q is not None:  # the guess for an untried action may err either way
        bias[:] = bias.max()
    spliced = 0.0  # the target's own episodes have no heavy weights to hide
    if splices.ratios.max() > 1.001:
        spliced = splices.variance(terms, guesses, whole_episode=estimator == "is")
    value = float(estimates.mean())
    below, above = np.hypot(_margins(data, estimates, spliced, level), noise) + bias
    return Evaluation(
        kind=data.kind,
        value=value,
        interval=(float(value - below), float(value + above)),
        level=level,
        estimator=estimator,
        variance=float(estimates.var(ddof=1)),
        episodes=len(estimates),
        unit=data.unit,
    )


def _estimates(log: Log, ratios: Array, columns: dict[str, Array], estimator: str) -> Array:
    estimates = np.empty(len(log.starts))
    # Episodes of one length go together, so that a single long one does not pad the rest.
    for length in np.unique(log.lengths):
        chosen = log.lengths == length
        rows = slice(None) if chosen.all() else log.starts[chosen, None] + np.arange(length)
        block = {name: column[rows].reshape(-1, length) for name, column in columns.items()}
        estimates[chosen] = episode_estimates(
            ratios[rows].reshape(-1, length), estimator=estimator, **block
        )
    if (largest := np.abs(estimates).max()) > MAX_MAGNITUDE:
        raise ValueError(f"one episode's estimate is {largest:.3g}, too large to have a variance")
    return estimates


def _missed(level: float) -> float:
    """How often an event can be due and still plausibly be absent: 3 times, at 95%."""
    return float(-np.log1p(-level))


def _margins(log: Log, estimates: Array, spliced: float, level: float) -> Array:
    """The distances from the mean down and up to the ends of its interval."""
    count, mean, variance = len(estimates), estimates.mean(), estimates.var()
    if not estimates.any():
        raise NotEnoughData(f"no episode that the target could produce has any {log.kind} yet")
    # Episodes that all agree do not rule out one in a while that pays nothing, or double.
    floor = _missed(level) * abs(mean) / count if variance <= (1e-12 * mean) ** 2 else 0.0
    seen = max(variance, floor**2 * count)
    if spliced > MAX_HIDDEN_VARIANCE * seen:
        raise NotEnoughData(
            f"the estimate's variance is about {spliced:.2g} an episode, of which this log shows "
            f"only {variance:.2g}: the rest lies in episodes too rare to be in it. Collect it with "
            "a behaviour policy closer to the target, or try estimator='pdis' or 'dr'"
        )
    low, high = influence_interval(
        0.0,
        (estimates - mean) / count,
        log.clusters,
        level=level,
        spread=np.sqrt(max(spliced - variance, 0) / count),
    )
    return np.maximum([-low, high], floor)
