"""The marginalised auditor, for episodes with a discrete Markov state.

Instead of weighting a row by a product over its whole past, weight it by

    (chance that the marginal is in this state and takes this action) / (share of rows that did),

with the numerator carried forward through the logged transitions (Xie, Ma and Wang 2019). The
error then grows polynomially with the horizon. We use the doubly robust form, whose Q is fitted
backwards on the same rows. Its weighted residuals sum to zero in every cell, so the estimate is
the value of the marginal in the fitted model, and the residuals give its standard error.

A state and action that the log lacks at one step borrows its rows from the other steps, and the
interval widens by as much as the steps are seen to differ. What no step shows is counted as
unseen: a little of it widens the interval, and more is refused.
"""

import numpy as np
from scipy.sparse import csr_array

from robust_bps_lib.adaptivity.episodic import MAX_UNSEEN, THIN
from robust_bps_lib.adaptivity.log_marginal import LoggedMarginal
from robust_bps_lib.adaptivity.log_result import Estimate
from robust_bps_lib.adaptivity.markov import StateCells
from robust_bps_lib.logs.intervals import NotEnoughData, unseen_spread
from robust_bps_lib.logs.weights import effective_size

MAX_CELLS = 50_000_000  # groups x steps x states x actions
MAX_BORROWED = 0.25  # the share of the marginal's decisions that may rest on other steps


class NotMarkov(ValueError):
    """The log has no state that the marginalised auditor can use."""


def marginalized(marginal: LoggedMarginal) -> Estimate:
    log = marginal.log
    if log.state is None:
        raise NotMarkov("the log has no 'state' column")
    size, shape = len(log.starts), (log.horizon, len(log.state), len(log.action))
    groups = np.zeros_like(log.step) if log.groups is None else log.groups.codes[log.episode]
    if np.prod(shape, dtype=float) * (groups.max() + 1) > MAX_CELLS:
        raise NotMarkov(f"{len(log.state):,} states make more than {MAX_CELLS:,} table entries")
    cells = StateCells(marginal, log.state)
    if reason := cells.check_policy():
        raise NotMarkov(reason)
    successor = np.roll(log.state.codes, -1)
    successor[log.starts + log.lengths - 1] = len(log.state)
    columns = log.step, log.state.codes, log.action.codes, log.payoff, successor
    outcomes, weights, residuals, influence = np.zeros((4, len(log.step)))
    value = borrowed = unseen = slack = 0.0
    for rows in _split(groups):
        model = _Model(*(column[rows] for column in columns), shape, marginal.known)
        share = model.running[0] / size
        value, slack = value + share * model.value, slack + share * model.slack
        borrowed, unseen = borrowed + share * model.borrowed, unseen + share * model.unseen
        outcomes[rows], residuals[rows] = model.outcomes, model.residuals
        weights[rows], influence[rows] = share * model.weights, share * model.influence
        influence[rows[model.step == 0]] += model.value / size
    if reason := cells.check_history(outcomes):
        raise NotMarkov(reason)
    if unseen > MAX_UNSEEN or borrowed > MAX_BORROWED:
        raise NotEnoughData(
            f"about {min(unseen, 1):.0%} of the open-loop marginal's episodes would reach a state, "
            f"action or step that the log never shows, and {borrowed:.0%} of its decisions are "
            "logged only at other steps"
        )
    returns = log.totals(log.payoff)
    influence = returns / size - log.totals(influence)
    steps = _split(log.step)
    worst = min(steps, key=lambda rows: effective_size(weights[rows]) / len(rows))
    return Estimate(
        delta=returns.mean() - value,
        influence=influence - influence.mean(),
        weights=weights[worst],
        spread=unseen_spread(weights - 1 / size, residuals, residuals),
        slack=slack + 2 * unseen * returns.std(),
        notes=("The state is taken to be Markov; the log shows nothing against that.",),
    )


def _split(keys: np.ndarray) -> list[np.ndarray]:
    """The rows that hold each key in use."""
    parts = np.split(np.argsort(keys, kind="stable"), np.cumsum(np.bincount(keys))[:-1])
    return [rows for rows in parts if rows.size]


class _Model:
    """The marginal's value in the tabular model fitted to one group's rows."""

    def __init__(
        self,
        step: np.ndarray,
        state: np.ndarray,
        action: np.ndarray,
        payoff: np.ndarray,
        successor: np.ndarray,  # the number of states stands for the end
        shape: tuple[int, int, int],
        known: np.ndarray | None,
    ) -> None:
        self.step, self.state, self.action = step, state, action
        self.payoff, self.successor, self.estimated = payoff, successor, known is None
        _, self.n_states, self.n_actions = shape
        self.pair, self.pairs = state * self.n_actions + action, self.n_states * self.n_actions
        self.steps, self.running = _split(step), np.bincount(step)
        self.marginal = (
            known
            if known is not None
            else np.array(
                [
                    np.bincount(action[rows], minlength=self.n_actions) / len(rows)
                    for rows in self.steps
                ]
            )
        )
        # The last step lends nothing: its episodes end whatever they do.
        self.lends = step < shape[0] - 1
        self.pooled_counts = np.bincount(self.pair, self.lends, self.pairs)
        shares = self.lends / np.maximum(self.pooled_counts, 1)[self.pair]
        self.pooled_payoff = np.bincount(self.pair, shares * payoff, self.pairs)
        self.pooled = csr_array((shares, (self.pair, successor)), (self.pairs, self.n_states + 1))
        self._backward()
        self._forward()

    def _counts(self, t: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows for each state and action at step t, and which of the empty ones can borrow."""
        counts = np.bincount(self.pair[self.steps[t]], minlength=self.pairs)
        # Where lengths vary, a log cannot tell whether its last step is a limit or its own doing.
        may_borrow = t < len(self.steps) - 1 or self.running[-1] == self.running[0]
        return counts, (counts == 0) & (self.pooled_counts > 0) & may_borrow

    def _backward(self) -> None:
        """Fit Q, each row's residual, and how far each step departs from the pooled model."""
        self.q = np.zeros((len(self.steps), self.n_states, self.n_actions))
        self.departure = np.zeros(len(self.steps))
        self.outcomes, self.residuals, self.pooled_residuals = np.zeros((3, len(self.step)))
        values = np.zeros(self.n_states + 1)
        for t, rows in reversed(list(enumerate(self.steps))):
            pair, (counts, borrows) = self.pair[rows], self._counts(t)
            outcomes = self.payoff[rows] + values[self.successor[rows]]
            pooled = self.pooled_payoff + self.pooled @ values
            q = np.where(borrows, pooled, np.bincount(pair, outcomes, self.pairs) / counts.clip(1))
            table, shown = (
                q.reshape(self.q.shape[1:]),
                (borrows | (counts > 0)).reshape(self.q.shape[1:]),
            )
            guess = np.where(shown.any(1), table.sum(1) / shown.sum(1).clip(1), outcomes.mean())
            self.q[t] = np.where(shown, table, guess[:, None])
            values[:-1] = self.q[t] @ self.marginal[t]
            lent = self.pooled_counts[pair] > 1
            errors = outcomes - np.where(lent, pooled[pair], outcomes.mean())
            # A cell's only row fits itself exactly, so it is measured against the other steps.
            within = (outcomes - q[pair]) * np.sqrt(counts / (counts - 1).clip(1))[pair]
            self.residuals[rows] = np.where(counts[pair] > 1, within, errors)
            self.outcomes[rows], self.pooled_residuals[rows] = outcomes, errors
            self.departure[t] = _shared_error(pair[lent], errors[lent])

    def _forward(self) -> None:
        """Carry the marginal's state distribution forward, and with it each row's weight."""
        first, size = self.steps[0], self.running[0]
        states = np.bincount(self.state[first], minlength=self.n_states) / size
        values = self.q[0] @ self.marginal[0]
        self.value = float(states @ values)
        self.weights, self.influence = np.zeros((2, len(self.step)))
        self.influence[first] = (values[self.state[first]] - self.value) / size
        lent, decisions, self.unseen, self.slack = np.zeros(self.pairs), 0.0, 0.0, 0.0
        for t, rows in enumerate(self.steps):
            counts, borrows = self._counts(t)
            if t and len(rows) < THIN <= self.running[t - 1]:
                self.unseen += max(states.sum() - len(rows) / size, 0)
            mass = np.outer(states, self.marginal[t]).ravel()
            self.weights[rows] = (mass / counts.clip(1))[self.pair[rows]]
            if self.estimated:
                slopes = states @ self.q[t]
                self.influence[rows] += (
                    slopes[self.action[rows]] - slopes @ self.marginal[t]
                ) / len(rows)
            lent, decisions = lent + mass * borrows, decisions + mass.sum()
            self.unseen += mass[(counts == 0) & ~borrows].sum()
            self.slack += (mass @ borrows) * self.departure[t]
            arrivals = np.bincount(self.successor[rows], self.weights[rows], self.n_states + 1)
            states = (arrivals + (mass * borrows) @ self.pooled)[:-1]
        self.borrowed = lent.sum() / decisions
        lending = self.lends * (lent / self.pooled_counts.clip(1))[self.pair]
        self.influence += self.weights * self.residuals + lending * self.pooled_residuals


def _shared_error(cells: np.ndarray, errors: np.ndarray) -> float:
    """The size of the error that rows of one cell share, as far as it exceeds chance."""
    counts, sums, squares, fourths = (np.bincount(cells, errors**power) for power in (0, 1, 2, 4))
    products = np.sum(sums**2 - squares) - np.sqrt(2 * np.sum(squares**2 - fourths).clip(0))
    return float(np.sqrt(max(products, 0) / max(counts @ (counts - 1), 1)))
