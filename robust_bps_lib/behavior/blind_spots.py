"""Actions of the target that a log never tries, or tries too seldom to see all they can do."""

from collections.abc import Hashable
from typing import NoReturn

import numpy as np

from robust_bps_lib.behavior.situations import Situations
from robust_bps_lib.behavior.splicing import Splices
from robust_bps_lib.logs.columns import show
from robust_bps_lib.logs.intervals import NotEnoughData, influence_interval
from robust_bps_lib.logs.propensities import ROUNDING
from robust_bps_lib.mdp.tables import Array, rounding_slack

MISSED = 3  # an outcome due this many times is absent from one log in twenty
LARGEST_RATIO = 100  # the most that a designed behaviour policy plays an action down
MIN_REACH = 0.2


class BlindSpots:
    """A log's counts of each action in each situation, beside the target's probabilities (C, A)."""

    def __init__(self, situations: Situations, target: Array, actions: list[Hashable]) -> None:
        self.situations, self.target, self.actions = situations, target, actions
        self.log = situations.log
        self.entry = situations.of_row * len(actions) + self.log.action.codes
        self.ratios = target.take(self.entry) / np.maximum(self.log.propensity, 1e-100)
        self.counts = np.bincount(self.entry, minlength=target.size).reshape(target.shape)

    def require_support(self) -> None:
        """Raise if the logged probabilities leave no room for an action of the target."""
        log, situations, target = self.log, self.situations, self.target
        if log.probabilities is not None:
            for action in np.flatnonzero(target.max(axis=0) > ROUNDING):
                never = log.probabilities[action] == 0 if action < len(log.action) else np.True_
                if never.any():
                    gaps = never & (target[situations.of_row, action] > ROUNDING)
                    if gaps.any():
                        self._refuse(situations.of_row[gaps.argmax()], action, "is 0")
            return
        slack = rounding_slack(len(self.actions))
        forced = (log.propensity >= 1) & (self.ratios < 1 - slack - ROUNDING)
        if forced.any():
            situation, taken = divmod(self.entry[forced.argmax()], len(self.actions))
            rival = np.argmax(target[situation] * (np.arange(len(self.actions)) != taken))
            self._refuse(situation, rival, "is 0, as another action has propensity 1")
        sums = np.bincount(self.entry, log.propensity, target.size).reshape(target.shape)
        groupings = [(self.counts, sums), (self._by_state(self.counts), self._by_state(sums))]
        for (counts, totals), group in zip(groupings, (slice(None), situations.state), strict=True):
            room = np.abs(1 - (totals / np.maximum(counts, 1)).sum(axis=1))[group]
            untried = target * (counts == 0)[group]
            needed = untried.sum(axis=1)
            gaps = (room <= np.minimum(slack, needed / (2 * LARGEST_RATIO))) & (needed > 2 * slack)
            gaps &= counts.sum(axis=1)[group] >= 20
            if gaps.any():
                evidence = "is 0, as the propensities of the other actions sum to 1"
                self._refuse(gaps.argmax(), untried[gaps.argmax()].argmax(), evidence)

    def allowances(self, splices: Splices) -> tuple[Array, Array]:
        """How far below and above the estimate the value could lie for what the log has missed.

        The first pair is for untried actions, and is a bias. The second is for outcomes that a
        seldom tried action has not yet shown, and is noise. Either kind of action is allowed any
        total payoff that some action has shown in that state.
        """
        log, state = self.log, self.situations.state
        short = self._ratios_fall_short()
        reach = splices.reach((self.target * (self.counts > 0)).sum(axis=1))
        if reach < MIN_REACH:
            raise NotEnoughData(
                f"the log's steps make up only about {reach:.0%} of the target's episodes. "
                "Collect it with a behaviour policy closer to the target"
            )
        visits, to_come = splices.follow_target()
        plays, counts = self._by_state(visits[:, None] * self.target), self._by_state(self.counts)
        pairs = (state[:, None] * len(self.actions) + np.arange(len(self.actions))).take(self.entry)
        outcomes = log.running_totals(log.payoff) + to_come
        starved = (counts == 0) & (short | (plays * len(log.starts) > 2 * MISSED))
        bias, noise = np.zeros((2, 2))
        for side, sign in enumerate((-1, 1)):
            best = np.full(counts.shape, -np.inf)
            np.maximum.at(best.ravel(), pairs, sign * outcomes)
            gaps = np.maximum(best.max(axis=1, keepdims=True) - np.where(counts, best, 0), 0)
            bias[side] = min((plays * gaps)[starved].sum(), gaps.max())
            noise[side] = (plays * gaps * ~starved * MISSED / np.maximum(counts, MISSED)).max()
        return bias, noise

    def _ratios_fall_short(self) -> bool:
        """Whether the ratios average clearly less than 1. Raise if chance cannot be the cause."""
        log, rows = self.log, len(self.ratios)
        excess, slack = self.ratios.mean() - 1, 2 * rounding_slack(len(self.actions))
        influence = log.totals(self.ratios - 1 - excess) / rows
        low, high = influence_interval(excess, influence, log.clusters, level=1 - 1e-5)
        finding = f"target/propensity averages {1 + excess:.3f} where it should average 1"
        if low > slack:
            raise ValueError(
                f"{finding}, so the propensities are not the probabilities with which the actions "
                "were drawn, or rows were filtered after logging"
            )
        # At worst the shortfall is due in rows of the largest ratio, and ten of those do not hide.
        if high < -slack and -high * rows > 10 * max(LARGEST_RATIO, self.ratios.max()):
            raise ValueError(
                f"{finding}: the behaviour policy lacks support. It never, or too rarely for this "
                f"log, takes about {-excess:.1%} of the target's actions"
            )
        return high < -slack

    def _by_state(self, table: Array) -> Array:
        totals = np.zeros((self.situations.state.max() + 1, table.shape[1]), table.dtype)
        np.add.at(totals, self.situations.state, table)
        return totals

    def _refuse(self, situation: np.intp, action: np.intp, evidence: str) -> NoReturn:
        raise ValueError(
            f"the behaviour policy lacks support: in {self.situations.name(int(situation))} the "
            f"target takes action {show(self.actions[action])} with probability "
            f"{self.target[situation, action]:.4g}, but its probability in the log {evidence}"
        )
