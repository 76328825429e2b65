"""What a log can show about whether its `state` column is a Markov state.

Rows with the same stage, state and action form a cell. If the state is Markov, the rows of a cell
are exchangeable: they have one propensity, and their past says nothing about what happens next.
The first is checked exactly and the second by tests. Passing them does not prove the property.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from robust_bps_lib.adaptivity.auditors.identification import refuse_gap
from robust_bps_lib.adaptivity.auditors.stages import LoggedMarginal
from robust_bps_lib.logs.columns import Labels
from robust_bps_lib.logs.propensities import ROUNDING
from robust_bps_lib.logs.rows import compact, representative

FALSE_ALARMS = 1e-3  # at most this share of logs with a Markov state fail the tests
LAGS = 10


class StateCells:
    """The cells of a log, and the two checks on them. Each returns what is wrong, or None."""

    def __init__(self, marginal: LoggedMarginal, state: Labels) -> None:
        self.marginal, self.log, self.state = marginal, marginal.log, state
        self.node = compact(marginal.stage * len(state) + state.codes)[0]
        self.cell, keys = compact(self.node * len(self.log.action) + self.log.action.codes)
        self.cell_node = keys // len(self.log.action)
        self.counts = np.bincount(self.cell)

    def check_policy(self) -> str | None:
        log, marginal = self.log, self.marginal
        usual = representative(self.cell, log.propensity)
        differs = np.abs(log.propensity - usual[self.cell]) > 2 * ROUNDING
        if differs.any():
            row = int(differs.argmax())
            return (
                f"the policy sees more than the state, or changed over time (see by=): "
                f"{log.where(row)} has propensity {log.propensity[row]:.4g}, and another with the "
                f"same step, state and action has {usual[self.cell[row]]:.4g}"
            )
        totals = np.bincount(self.cell_node, usual)[self.node]
        if totals.max() > 1 + ROUNDING * len(log.action):
            row = int(totals.argmax())
            return (
                "the policy sees more than the state: at the step and state of "
                f"{log.where(row)} the actions' propensities sum to {totals[row]:.4g}"
            )
        lacking = (
            np.bincount(self.cell_node)[self.node]
            < np.bincount(marginal.cell_stage)[marginal.stage]
        )
        if log.probabilities is None and (gaps := lacking & (totals > 1 - 1e-7)).any():
            row = int(gaps.argmax())
            rivals = marginal.cell_action[marginal.cell_stage == marginal.stage[row]]
            absent = np.setdiff1d(rivals, log.action.codes[self.node == self.node[row]])[0]
            refuse_gap(marginal, absent, row, "where the other actions' propensities sum to 1")
        return None

    def check_history(self, outcomes: np.ndarray) -> str | None:
        """Test whether the past predicts the payoffs, or the `outcomes`: payoff plus next value."""
        log = self.log
        scores = [self._scores(log.payoff), self._scores(outcomes)]
        situation = compact(self.state.codes * len(log.action) + log.action.codes)[0]
        cell_situation = representative(self.cell, situation)
        cell_step = representative(self.cell, log.step)
        variances = [np.bincount(self.cell, x * x) / np.maximum(self.counts - 1, 1) for x in scores]
        results = []
        for name, feature in self._histories(scores[0]):
            width = feature.max() + 1
            part, keys = compact(self.cell * width + feature)
            cell, level = np.divmod(keys, width)
            sizes = np.bincount(part)
            # Pooled over all cells, apart for each step, and apart for each state and action.
            poolings = [compact(by[cell] * width + level)[0] for by in (cell_step, cell_situation)]
            poolings.append(level)
            for score, variance in zip(scores, variances, strict=True):
                sums = np.bincount(part, score)
                spreads = variance[cell] * sizes * (1 - sizes / self.counts[cell])
                results += [(_tail(pooling, sums, spreads), name) for pooling in poolings]
        chance, name = min(results, key=lambda result: result[0])
        if chance * len(results) < FALSE_ALARMS:
            return (
                f"the state is not Markov: given the state and action, {name} predicts the outcome"
            )
        return None

    def _scores(self, values: np.ndarray) -> np.ndarray:
        """Residuals within cells, squashed so that no outlier decides a test."""
        residuals = values - (np.bincount(self.cell, values) / self.counts)[self.cell]
        residuals[np.abs(residuals) <= 1e-6 * np.ptp(values) + 1e-12 * np.abs(values)] = 0
        if not residuals.any():
            return residuals
        scores = np.tanh(residuals / (2 * np.abs(residuals[residuals != 0]).mean()))
        return scores - (np.bincount(self.cell, scores) / self.counts)[self.cell]

    def _histories(self, luck: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        log, states = self.log, self.state.codes
        actions, first = log.action.codes, log.starts[log.episode]

        def earlier(codes: np.ndarray, lag: int) -> np.ndarray:
            return np.where(log.step >= lag, np.roll(codes, lag) + 1, 0)

        def so_far(values: np.ndarray) -> np.ndarray:
            before = log.running_totals(values) - values
            return (before > self.marginal.mean(before)).astype(np.intp)

        yield "the previous state", earlier(states, 1)
        for lag in range(1, min(LAGS, log.horizon - 1) + 1):
            yield f"the action {lag} step{'s' * (lag > 1)} earlier", earlier(actions, lag)
        yield "the first state", states[first]
        yield "the first action", actions[first]
        yield "the mix of earlier actions", so_far(actions * 1.0)
        yield "how unusual the earlier actions were", so_far(np.log(log.propensity))
        yield f"the {log.kind} so far", so_far(luck)


def _tail(pooling: np.ndarray, sums: np.ndarray, variances: np.ndarray) -> float:
    """The chance of pooled sums this large, had each cell's rows been shuffled."""
    sums, variances = np.bincount(pooling, sums), np.bincount(pooling, variances)
    large = variances >= 5  # enough bounded terms to be nearly normal
    if not large.any():
        return 1.0
    squares = sums[large] ** 2 / variances[large]
    # The sums of a cell add to zero, which at worst counts every square twice.
    together, alone = chdtrc(len(squares) / 2, squares.sum() / 2), chdtrc(1, squares.max())
    return float(2 * min(together, alone * len(squares)))
