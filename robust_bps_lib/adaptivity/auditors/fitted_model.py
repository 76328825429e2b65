"""The open-loop marginal's value in the tabular model that a log's rows make, step by step.

A cell is a step, a state and an action. Its Q is the mean, over its rows, of the payoff plus the
value of the next state. The marginal also visits cells that the log lacks:

- If other steps have that state and action, the cell *borrows* their rows. The allowance for this
  is the amount by which the steps are seen to differ, which is nothing if they share one model.
- Otherwise its Q is *guessed*: the action does as much better or worse than the state's logged
  actions as it does in states where the policy acts alike. The allowance is two standard
  deviations of that step's Q: among a state's actions, or among all cells if the state is new.
"""

import numpy as np
from scipy.sparse import csr_array

from robust_bps_lib.adaptivity.auditors.episodic import THIN
from robust_bps_lib.logs.rows import split

MAX_DONORS = 200  # the most visited states, among which similar ones are sought


class FittedModel:
    """Fit one group's rows. A `successor` equal to the number of states stands for the end."""

    def __init__(
        self,
        step: np.ndarray,
        state: np.ndarray,
        action: np.ndarray,
        payoff: np.ndarray,
        successor: np.ndarray,
        shape: tuple[int, int, int],
        known: np.ndarray | None,
    ) -> None:
        self.step, self.state, self.action = step, state, action
        self.payoff, self.successor, self.estimated = payoff, successor, known is None
        horizon, self.n_states, self.n_actions = shape
        self.pair, self.pairs = state * self.n_actions + action, self.n_states * self.n_actions
        self.steps, self.running = split(step), np.bincount(step)
        taken = [np.bincount(action[rows], minlength=self.n_actions) for rows in self.steps]
        self.marginal = taken / self.running[:, None] if known is None else known
        # The last step lends nothing: its episodes end whatever they do.
        self.lends = step < horizon - 1
        self.pooled_counts = np.bincount(self.pair, self.lends, self.pairs)
        shares = self.lends / self.pooled_counts.clip(1)[self.pair]
        self.pooled_payoff = np.bincount(self.pair, shares * payoff, self.pairs)
        self.pooled = csr_array((shares, (self.pair, successor)), (self.pairs, self.n_states + 1))
        self._find_similar_states()
        self._backward()
        self._forward()

    def _find_similar_states(self) -> None:
        counts = np.bincount(self.pair, minlength=self.pairs).reshape(-1, self.n_actions)
        self.donors = np.argsort(-counts.sum(axis=1), kind="stable")[:MAX_DONORS]
        # Inner products of these rows are Bhattacharyya coefficients.
        self.habits = np.sqrt(counts / counts.sum(axis=1, keepdims=True).clip(1))

    def _cells(self, t: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of each state and action at step t, and which of the empty ones can borrow."""
        counts = np.bincount(self.pair[self.steps[t]], minlength=self.pairs)
        # Where lengths vary, a log cannot tell whether its last step is a limit or its own doing.
        may_borrow = t < len(self.steps) - 1 or self.running[-1] == self.running[0]
        return counts, (counts == 0) & (self.pooled_counts > 0) & may_borrow

    def _backward(self) -> None:
        """Fit Q and each row's residual, and measure the two allowances."""
        horizon = len(self.steps)
        self.q = np.zeros((horizon, self.n_states, self.n_actions))
        self.outcomes, self.residuals, self.pooled_residuals = np.zeros((3, len(self.step)))
        self.guess_error, departures = np.zeros((horizon, self.n_states)), np.zeros((horizon, 3))
        values = np.zeros(self.n_states + 1)
        for t, rows in reversed(list(enumerate(self.steps))):
            pair, (counts, borrows) = self.pair[rows], self._cells(t)
            outcomes = self.payoff[rows] + values[self.successor[rows]]
            pooled = self.pooled_payoff + self.pooled @ values
            q = np.where(borrows, pooled, np.bincount(pair, outcomes, self.pairs) / counts.clip(1))
            support = np.where(borrows, self.pooled_counts, counts)
            self.q[t], self.guess_error[t] = self._complete(q, support)
            values[:-1] = self.q[t] @ self.marginal[t]
            # A cell's only row fits itself exactly, so it is measured against other steps, or
            # failing that, other actions or states.
            varied = np.count_nonzero(support.reshape(self.n_states, -1), axis=1) > 2
            level = np.where(varied, values[:-1], q[support > 0].mean())[self.state[rows]]
            errors = outcomes - np.where(self.pooled_counts[pair] > 1, pooled[pair], level)
            within = (outcomes - q[pair]) * np.sqrt(counts / (counts - 1).clip(1))[pair]
            self.residuals[rows] = np.where(counts[pair] > 1, within, errors)
            self.outcomes[rows], self.pooled_residuals[rows] = outcomes, errors
            variances = np.bincount(pair, within**2, self.pairs) / counts.clip(1)
            own = counts * self.lends[rows[0]]
            departures[t] = _departure(q - pooled, variances, counts, own, self.pooled_counts)
        excess, noise, precision = departures.T
        evident = (excess > 3 * np.sqrt(noise)) | (excess.sum() > 2 * np.sqrt(noise.sum()))
        self.borrow_error = 1.5 * evident * np.sqrt(excess.clip(0) / precision.clip(1))

    def _complete(self, q: np.ndarray, support: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Guess the entries of q that no row supports, and each state's allowance for that."""
        q, trust = q.reshape(self.q.shape[1:]), np.minimum(support, 5).reshape(self.q.shape[1:])
        if trust.all():
            return q, np.zeros(len(q))
        mean = np.average(q, weights=trust)
        level = np.where(trust.any(1), (trust * q).sum(1) / trust.sum(1).clip(1), mean)
        gaps = np.flatnonzero(trust.any(1) & ~trust.all(1))
        likeness = (self.habits[gaps] @ self.habits[self.donors].T) ** 16
        votes = trust[self.donors]
        edge = likeness @ (votes * (q - level[:, None])[self.donors]) / (likeness @ votes + 1e-9)
        guess = np.repeat(level[:, None], self.n_actions, axis=1)
        guess[gaps] += edge - np.average(edge, axis=1, weights=trust[gaps])[:, None]
        shown = np.count_nonzero(trust, axis=1)
        freedom = (shown - 1).clip(0).sum()
        within = np.sqrt(np.sum((q - level[:, None])[trust > 0] ** 2) / max(freedom, 1))
        errors = np.where((shown > 0) & (freedom >= 5), within, q[trust > 0].std())
        return np.where(trust > 0, q, guess), 2 * errors

    def _forward(self) -> None:
        """Carry the marginal's state distribution forward, and with it each row's weight."""
        first, size = self.steps[0], self.running[0]
        states = np.bincount(self.state[first], minlength=self.n_states) / size
        values = self.q[0] @ self.marginal[0]
        self.value = float(states @ values)
        self.weights, self.influence = np.zeros((2, len(self.step)))
        self.influence[first] = (values[self.state[first]] - self.value) / size
        self.decisions = self.guessed = self.outliving = self.slack = 0.0
        lent = np.zeros(self.pairs)
        for t, rows in enumerate(self.steps):
            counts, borrows = self._cells(t)
            if t and len(rows) < THIN <= self.running[t - 1]:
                self.outliving = max(states.sum() - len(rows) / size, 0)
            mass = np.outer(states, self.marginal[t]).ravel()
            self.weights[rows] = (mass / counts.clip(1))[self.pair[rows]]
            if self.estimated:
                slopes = states @ self.q[t] / len(rows)
                self.influence[rows] += slopes[self.action[rows]] - slopes @ self.marginal[t]
            guessed = (mass * ((counts == 0) & ~borrows)).reshape(-1, self.n_actions).sum(axis=1)
            lent += mass * borrows
            self.decisions, self.guessed = self.decisions + mass.sum(), self.guessed + guessed.sum()
            self.slack += (mass @ borrows) * self.borrow_error[t] + guessed @ self.guess_error[t]
            arrivals = np.bincount(self.successor[rows], self.weights[rows], self.n_states + 1)
            arrivals += (mass * borrows) @ self.pooled
            # What follows a guessed cell is unknown, so its share goes where the rest goes.
            states = arrivals[:-1] * mass.sum() / max(arrivals.sum(), 1e-300)
        self.borrowed = lent.sum()
        lending = self.lends * (lent / self.pooled_counts.clip(1))[self.pair]
        self.influence += self.weights * self.residuals + lending * self.pooled_residuals


def _departure(
    gaps: np.ndarray, variances: np.ndarray, counts: np.ndarray, own: np.ndarray, pooled: np.ndarray
) -> tuple[float, float, float]:
    """Compare a step's cell means with those of the other steps, as an analysis of variance does.

    `own` of the `pooled` rows are the cell's. Returns the sum of the squared differences, weighted
    by precision and less what chance explains; that sum's variance; and the sum of the precisions.
    """
    tested = (counts > 1) & (pooled > own)
    others = (pooled - own)[tested]
    precision = 1 / (1 / counts[tested] + 1 / others)
    terms = precision * (gaps[tested] * pooled[tested] / others) ** 2 - variances[tested]
    return terms.sum(), terms @ terms, precision.sum()
