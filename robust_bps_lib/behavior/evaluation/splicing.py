"""What a log's episodes say about the episodes that it happens to lack.

Most of an importance-sampling estimate's variance can come from sequences of actions too rare to
be in the log, so that the sample variance is far too small. Their single steps are not rare. Two
episodes that meet in the same state at the same step could have swapped their continuations, and
recursions over the log's rows average over every such splice. These averages only ever widen or
refuse an interval, so a state that is not Markov cannot bias an estimate.
"""

import numpy as np

from robust_bps_lib.behavior.evaluation.situations import Situations
from robust_bps_lib.logs.columns import compact
from robust_bps_lib.mdp.tables import MAX_MAGNITUDE, Array


class Splices:
    """The Markov chain that draws, in each situation, one of the log's rows for it at random.

    `target` is (C, A). Rows that lead from one situation to the same next one make a single move.
    """

    def __init__(self, situations: Situations, target: Array) -> None:
        log, self.size = situations.log, len(situations.step)
        chosen = target.take(situations.entries(target.shape[1]))
        if log.propensity[row := int(log.propensity.argmin())] < 1 / MAX_MAGNITUDE:
            raise ValueError(f"propensity {log.propensity[row]:g} in {log.where(row)} is too small")
        self.situations, self.ratios = situations, chosen / log.propensity
        self.successor = np.append(situations.of_row[1:], 0)
        self.successor[log.starts + log.lengths - 1] = self.size  # stands for the episode's end
        self.start = np.where(situations.step == 0, situations.visits / len(log.starts), 0)

        width = situations.state.max() + 2
        next_states = np.append(situations.state, width - 1)[self.successor]
        self.move, moves = compact(situations.of_row * width + next_states)
        self.source, self.goal = moves // width, np.empty_like(moves)
        self.goal[self.move] = self.successor
        self.flow = self._per_visit(self.ratios)
        self.mean_ratio = np.bincount(self.source, self.flow)
        edges = np.searchsorted(situations.step[self.source], np.arange(log.horizon + 1))
        self.steps = [slice(*ends) for ends in zip(edges[:-1], edges[1:], strict=True)]

    def variance(self, terms: Array, offsets: Array, *, whole_episode: bool) -> float:
        """The variance of one episode's estimate, which may overflow to infinity.

        The estimate is the first situation's offset plus Z, where Z = ratio·(term·U' + Z') and
        primes mark the next step. U is the product of the remaining ratios if `whole_episode`
        weights each term, and otherwise 1.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            paid = self.ratios * terms
            flow, pay = self.flow, self._per_visit(paid)
            square, cross = (self._per_visit(self.ratios * x) for x in (self.ratios, paid))
            u = uu = np.ones(self.size + 1)
            if whole_episode:
                u, uu = self._solve(flow, end=1), self._solve(square, end=1)
            z = uz = self._solve(flow, pay * u[self.goal])
            if whole_episode:
                uz = self._solve(square, cross * uu[self.goal])
            sources = self._per_visit(paid * paid) * uu[self.goal] + 2 * cross * uz[self.goal]
            first = np.flatnonzero(self.start)
            start, zz, z = self.start[first], self._solve(square, sources)[first], z[first]
            means = offsets[first] + z
            rounding = 1e-12 * len(self.steps) * zz
            variance = start @ (zz - z * z - rounding + (means - start @ means) ** 2)
        return max(float(variance), 0.0) if np.isfinite(variance) else np.inf

    def follow_target(self) -> tuple[Array, Array]:
        """Rough target visits (C,) to each situation, and payoffs (n,) to come after each row."""
        scale = 1 / np.maximum(self.mean_ratio, 1e-100)[self.source]
        chances, visits = self.flow * scale, np.append(self.start, 0)
        for moves in self.steps:
            np.add.at(visits, self.goal[moves], visits[self.source[moves]] * chances[moves])
        payoffs = self._per_visit(self.ratios * self.situations.log.payoff) * scale
        return visits[:-1], self._solve(chances, payoffs)[self.successor]

    def reach(self, tried: Array) -> float:
        """Roughly, the share of the target's episodes that splices can stand for.

        `tried` (C,) is the target's probability of the actions logged in each situation. It
        replaces the mean ratio where a rare action came up less often than usual.
        """
        scale = np.maximum(tried / np.maximum(self.mean_ratio, 1e-100), 1)
        with np.errstate(over="ignore", invalid="ignore"):
            reach = self.start @ self._solve(self.flow * scale[self.source], end=1)[:-1]
        return float(np.fmin(reach, 1))

    def _per_visit(self, values: Array) -> Array:
        return np.bincount(self.move, values) / self.situations.visits[self.source]

    def _solve(self, weights: Array, sources: Array | None = None, *, end: float = 0) -> Array:
        """x (C + 1,), where x(situation) sums source + weight·x(next) over its moves."""
        x = np.zeros(self.size + 1)
        x[-1] = end
        if sources is not None:
            x[:-1] = np.bincount(self.source, sources)
        for moves in reversed(self.steps):
            np.add.at(x, self.source[moves], weights[moves] * x[self.goal[moves]])
        return x
