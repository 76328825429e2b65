"""The marginalised auditor, for episodes with a discrete Markov state.

Instead of weighting a row by a product over its whole past, weight it by

    (chance that the marginal is in this state and takes this action) / (share of rows that did),

with the numerator carried forward through the logged transitions (Xie, Ma and Wang 2019). The
error then grows polynomially with the horizon. We use the doubly robust form, whose Q is fitted
backwards on the same rows. Its weighted residuals sum to zero in every cell, so the estimate is
the value of the marginal in the fitted model, and the residuals give its standard error.

Both tables come from `fitted_model`. The interval widens for whatever that model had to borrow
or guess, and the auditor refuses if that is much.
"""

import numpy as np

from robust_bps_lib.adaptivity.auditors.episodic import MAX_OUTLIVING, OUTLIVES
from robust_bps_lib.adaptivity.auditors.fitted_model import FittedModel
from robust_bps_lib.adaptivity.auditors.markov import StateCells
from robust_bps_lib.adaptivity.auditors.result import Estimate
from robust_bps_lib.adaptivity.auditors.stages import LoggedMarginal
from robust_bps_lib.logs.intervals import NotEnoughData, unseen_spread
from robust_bps_lib.logs.rows import split
from robust_bps_lib.logs.weights import effective_size

MAX_CELLS = 50_000_000  # groups x steps x states x actions
MAX_BORROWED = 0.5  # the share of the marginal's decisions that may rest on other steps
MAX_GUESSED = 0.05  # and the share that may rest on other states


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
    successor[log.ends] = len(log.state)
    outcomes, weights, residuals, influence = np.zeros((4, len(log.step)))
    totals = np.zeros(6)
    for rows in split(groups):
        taken = log.step[rows], log.state.codes[rows], log.action.codes[rows]
        model = FittedModel(*taken, log.payoff[rows], successor[rows], shape, marginal.known)
        share = model.running[0] / size
        sums = model.value, model.slack, model.decisions, model.borrowed, model.guessed
        totals += share * np.array([*sums, model.outliving])
        outcomes[rows], residuals[rows] = model.outcomes, model.residuals
        weights[rows], influence[rows] = share * model.weights, share * model.influence
        influence[rows[model.step == 0]] += model.value / size
    if reason := cells.check_history(outcomes):
        raise NotMarkov(reason)
    value, slack, decisions, borrowed, guessed, outliving = totals
    borrowed, guessed = borrowed / decisions, guessed / decisions
    never = f"{guessed:.1%} of the open-loop marginal's decisions take an action in a state where "
    never += "the log never does"
    if guessed > MAX_GUESSED or borrowed > MAX_BORROWED:
        raise NotEnoughData(f"{never}, and {borrowed:.0%} more are logged only at other steps")
    if outliving > MAX_OUTLIVING:
        raise NotEnoughData(OUTLIVES)
    notes = ["The state is taken to be Markov; the log shows nothing against that."]
    if guessed >= 0.001:
        notes.append(f"{never}; the interval takes them to be no more extreme than the rest.")
    returns = log.totals(log.payoff)
    influence = returns / size - log.totals(influence)
    worst = min(split(log.step), key=lambda rows: effective_size(weights[rows]) / len(rows))
    return Estimate(
        delta=returns.mean() - value,
        influence=influence - influence.mean(),
        weights=weights[worst],
        spread=unseen_spread(weights - 1 / size, residuals, residuals),
        slack=slack + 2 * outliving * returns.std(),
        notes=tuple(notes),
    )
