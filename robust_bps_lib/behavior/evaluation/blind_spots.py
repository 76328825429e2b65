"""Actions of the target that a log never tries, or tries too seldom to see all they can do."""

from collections.abc import Hashable
from typing import NoReturn

import numpy as np

from robust_bps_lib.behavior.evaluation.splicing import Splices
from robust_bps_lib.logs.columns import show
from robust_bps_lib.logs.intervals import NotEnoughData, influence_interval
from robust_bps_lib.logs.propensities import ROUNDING
from robust_bps_lib.mdp.tables import Array, rounding_slack

LARGEST_RATIO = 100  # the most that a designed behaviour policy plays an action down
FAMILIAR = 20  # visits after which a state's own rows are trusted to describe it
MIN_REACH = 0.2


class BlindSpots:
    """A log's counts of each action in each situation, beside the target's probabilities (C, A)."""

    def __init__(self, splices: Splices, target: Array, actions: list[Hashable]) -> None:
        self.splices, self.situations, self.actions = splices, splices.situations, actions
        self.log, self.slack = self.situations.log, rounding_slack(len(actions))
        self.visits, self.to_come = splices.follow_target()
        self.target = target * (self.visits > 0)[:, None]  # it needs nothing where it never goes
        self.ratios = np.where((self.visits > 0)[self.situations.of_row], splices.ratios, 1)
        self.entry = self.situations.entries(len(actions))
        self.counts, self.propensity_sums = (
            np.bincount(self.entry, weights, target.size).reshape(target.shape)
            for weights in (None, self.log.propensity)
        )

    def require_support(self) -> None:
        """Raise if the logged probabilities leave no room for an action of the target."""
        log, of_row, target = self.log, self.situations.of_row, self.target
        if log.probabilities is not None:
            for action in np.flatnonzero(target.max(axis=0) > ROUNDING):
                never = log.probabilities[action] == 0 if action < len(log.action) else np.True_
                if never.any() and (gaps := never & (target[of_row, action] > ROUNDING)).any():
                    self._refuse(of_row[gaps.argmax()], action, "is 0")
            return
        forced = (log.propensity >= 1) & (self.ratios < 1 - self.slack - ROUNDING)
        if forced.any():
            situation, taken = divmod(self.entry[forced.argmax()], len(self.actions))
            rival = np.argmax(target[situation] * (np.arange(len(self.actions)) != taken))
            self._refuse(situation, rival, "is 0, as another action has propensity 1")
        by_step = self.counts, self.propensity_sums
        for counts, sums in (by_step, [self._by_state(t)[self.situations.state] for t in by_step]):
            untried = target * (counts == 0)
            needed, room = untried.sum(axis=1), np.abs(_room(counts, sums))
            gaps = room <= np.minimum(self.slack, needed / (2 * LARGEST_RATIO))
            gaps &= (needed > 2 * self.slack) & (counts.sum(axis=1) >= FAMILIAR)
            if gaps.any():
                evidence = "is 0, as the propensities of the other actions sum to 1"
                self._refuse(gaps.argmax(), untried[gaps.argmax()].argmax(), evidence)

    def allowances(self, missed: float) -> tuple[Array, Array]:
        """How far below and above the estimate the value could lie for what the log lacks.

        The first pair is for untried actions, and is a bias. The second is noise: a tried action
        may have an outcome that was due `missed` times and never came. Either kind of action is
        allowed any total payoff that some action has shown in that state.
        """
        log, width = self.log, len(self.actions)
        short = self._ratios_fall_short()
        reach = self.splices.reach((self.target * (self.counts > 0)).sum(axis=1))
        if reach < MIN_REACH:
            raise NotEnoughData(
                f"the log's steps make up only about {reach:.0%} of the target's episodes. "
                "Collect it with a behaviour policy closer to the target"
            )
        plays = self._by_state(self.visits[:, None] * self.target)
        counts = self._by_state(self.counts)
        overdue = plays * len(log.starts) > 2 * missed
        starved = (counts == 0) & (short | overdue | self._heavier_than_seen(counts))
        unfamiliar = starved & (counts.sum(axis=1, keepdims=True) < FAMILIAR)
        pairs = (self.situations.state[:, None] * width + np.arange(width)).take(self.entry)
        outcomes = log.running_totals(log.payoff) + self.to_come
        bias, noise = np.zeros((2, 2))
        for side, sign in enumerate((-1, 1)):
            best = np.full(counts.shape, -np.inf)
            np.maximum.at(best.ravel(), pairs, sign * outcomes)
            possible = np.where(unfamiliar, best.max(), best.max(axis=1, keepdims=True))
            gaps = np.maximum(possible - np.where(counts, best, 0), 0)
            bias[side] = min((plays * gaps)[starved].sum(), gaps.max())
            noise[side] = (plays * gaps * ~starved * missed / np.maximum(counts, missed)).max()
        return bias, noise

    def _heavier_than_seen(self, counts: Array) -> Array:
        """By state, the untried actions whose ratio would be twice the largest in the log."""
        log, limit = self.log, 2 * self.ratios.max()
        visits = counts.sum(axis=1, keepdims=True)
        untried = self._by_state(self.situations.visits[:, None] * self.target) / visits
        untried *= counts == 0
        if log.probabilities is None:
            room = _room(counts, self._by_state(self.propensity_sums))
            return ((room >= 0) & (untried.sum(axis=1) > limit * room))[:, None]
        chances, states = np.zeros(counts.shape), self.situations.state[self.situations.of_row]
        for action in np.flatnonzero(untried[:, : len(log.action)].any(axis=0)):
            chances[:, action] = np.bincount(states, log.probabilities[action])
        return untried > limit * chances / visits

    def _ratios_fall_short(self) -> bool:
        """Whether the ratios average clearly less than 1. Raise if chance cannot be the cause."""
        log, rows, slack = self.log, len(self.ratios), 2 * self.slack
        excess = self.ratios.mean() - 1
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
        if self.log.horizon == 1:
            return table
        return np.stack([np.bincount(self.situations.state, column) for column in table.T], axis=1)

    def _refuse(self, situation: np.intp, action: np.intp, evidence: str) -> NoReturn:
        raise ValueError(
            f"the behaviour policy lacks support: in {self.situations.name(int(situation))} the "
            f"target takes action {show(self.actions[action])} with probability "
            f"{self.target[situation, action]:.4g}, but its probability in the log {evidence}"
        )


def _room(counts: Array, propensity_sums: Array) -> Array:
    """The probability that the tried actions leave to the untried ones."""
    return 1 - (propensity_sums / np.maximum(counts, 1)).sum(axis=1)
