"""What a log's episodes say about the episodes that it happens to lack.

Most of an importance-sampling estimate's variance can come from sequences of actions too rare to
be in the log, so that the sample variance is far too small. Their single steps are not rare. Two
episodes that meet in the same state at the same step could have swapped their continuations, and
recursions over the log's rows average over every such splice. These averages only ever widen or
refuse an interval, so a state that is not Markov cannot bias an estimate.
"""

import numpy as np

from robust_bps_lib.behavior.evaluation.moves import Moves
from robust_bps_lib.mdp.tables import Array


class Splices:
    """The Markov chain that draws, in each of C situations, one of its logged rows at random."""

    def __init__(self, moves: Moves) -> None:
        step, log = moves.situations.step, moves.situations.log
        self.moves, self.source, self.goal, self.size = moves, moves.source, moves.goal, len(step)
        self.start = np.where(step == 0, moves.visits / len(log.starts), 0)
        self.share = 1 / moves.visits[self.source]  # the chance of drawing a given row of a move
        self.flow = moves.ratios * self.share
        self.mean_ratio = np.bincount(self.source, self.flow)
        edges = np.searchsorted(step[self.source], np.arange(log.horizon + 1))
        self.steps = [slice(*ends) for ends in zip(edges[:-1], edges[1:], strict=True)]

    def variance(self, *, whole_episode: bool) -> float:
        """The variance of one episode's estimate, which may overflow to infinity.

        The estimate is the first situation's guess plus Z, where Z = ratio·(term·U' + Z') and
        primes mark the next step. U is the product of the remaining ratios if `whole_episode`
        weights each term, and otherwise 1.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            flow, pay = self.flow, self.moves.terms * self.share
            square, cross, paid = self.moves.squares * self.share
            u = uu = np.ones(self.size + 1)
            if whole_episode:
                u, uu = self._solve(flow, end=1), self._solve(square, end=1)
            z = uz = self._solve(flow, pay * u[self.goal])
            if whole_episode:
                uz = self._solve(square, cross * uu[self.goal])
            sources = paid * uu[self.goal] + 2 * cross * uz[self.goal]
            first = np.flatnonzero(self.start)
            start, zz, z = self.start[first], self._solve(square, sources)[first], z[first]
            means = self.moves.guesses[first] + z
            rounding = 1e-12 * len(self.steps) * zz
            variance = start @ (zz - z * z - rounding + (means - start @ means) ** 2)
        return max(float(variance), 0.0) if np.isfinite(variance) else np.inf

    def follow_target(self) -> tuple[Array, Array]:
        """Rough target visits (C,) to each situation, and payoffs (M,) to come after each move."""
        scale = 1 / np.maximum(self.mean_ratio, 1e-100)[self.source]
        chances, visits = self.flow * scale, np.append(self.start, 0)
        for part in self.steps:
            np.add.at(visits, self.goal[part], visits[self.source[part]] * chances[part])
        payoffs = self.moves.payoffs * self.share * scale
        return visits[:-1], self._solve(chances, payoffs)[self.goal]

    def reach(self, tried: Array) -> float:
        """Roughly, the share of the target's episodes that splices can stand for.

        `tried` (C,) is the target's probability of the actions logged in each situation. It
        replaces the mean ratio where a rare action came up less often than usual.
        """
        scale = np.maximum(tried / np.maximum(self.mean_ratio, 1e-100), 1)
        with np.errstate(over="ignore", invalid="ignore"):
            reach = self.start @ self._solve(self.flow * scale[self.source], end=1)[:-1]
        return float(np.fmin(reach, 1))

    def _solve(self, weights: Array, sources: Array | None = None, *, end: float = 0) -> Array:
        """x (C + 1,), where x(situation) sums source + weight·x(next) over its moves."""
        x = np.zeros(self.size + 1)
        x[-1] = end
        if sources is not None:
            x[:-1] = np.bincount(self.source, sources)
        for part in reversed(self.steps):
            np.add.at(x, self.source[part], weights[part] * x[self.goal[part]])
        return x
