"""Turn a DataFrame of logged decisions into checked arrays, sorted by episode and step."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from robust_bps_lib.logs.columns import Columns, Labels, show
from robust_bps_lib.logs.propensities import read_choices

__all__ = ["Log", "read_log"]

MAX_PAYOFF = 1e50  # fourth powers of an episode's total must stay finite


@dataclass(frozen=True, repr=False)
class Log:
    """A checked log of n decisions in E episodes. A one-step log has E = n.

    Rows are sorted by episode and step. The arrays may be views of the caller's data.

    >>> log = read_log(pd.DataFrame({"action": [0, 2], "cost": [1.0, 3.0], "propensity": 0.5}))
    >>> log.action.values.tolist(), log.action.codes.tolist()
    ([0, 2], [0, 1])
    """

    kind: str  # "reward" or "cost"
    payoff: np.ndarray  # (n,)
    action: Labels  # (n,) codes into A labels
    propensity: np.ndarray  # (n,)
    probabilities: np.ndarray | None  # (A, n)
    state: Labels | None  # (n,)
    step: np.ndarray  # (n,), from 0
    starts: np.ndarray  # (E,) first row of each episode
    clusters: np.ndarray | None  # (E,) codes; None when episodes are independent
    unit: str  # what is taken as independent
    groups: Labels | None  # (E,)
    by: tuple[Hashable, ...]  # the columns that define the groups
    positions: np.ndarray  # (n,) each row's position in the caller's DataFrame
    index: pd.Index  # that DataFrame's index

    @property
    def sign(self) -> int:
        return 1 if self.kind == "reward" else -1

    @cached_property
    def horizon(self) -> int:
        return int(self.step.max()) + 1

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.step))

    @cached_property
    def episode(self) -> np.ndarray:
        """Each row's episode, from 0."""
        return np.cumsum(self.step == 0) - 1

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sum a per-row array within each episode."""
        return values if self.horizon == 1 else np.add.reduceat(values, self.starts)

    def running_totals(self, values: np.ndarray) -> np.ndarray:
        """Cumulative sums of a per-row array that restart with each episode."""
        if len(values) == len(self.starts) * self.horizon:
            return values.reshape(-1, self.horizon).cumsum(axis=1).ravel()
        totals = np.array(values, dtype=float)
        rows = self.starts
        for step in range(1, self.horizon):
            rows = rows[self.lengths[self.episode[rows]] > step] + 1
            totals[rows] += totals[rows - 1]
        return totals

    def take(self, rows: np.ndarray) -> "Log":
        """Some of the rows of a one-step log."""
        return replace(
            self,
            payoff=self.payoff[rows],
            action=self.action.take(rows),
            propensity=self.propensity[rows],
            probabilities=None if self.probabilities is None else self.probabilities[:, rows],
            state=None if self.state is None else self.state.take(rows),
            step=self.step[rows],
            starts=np.arange(len(rows)),
            clusters=None if self.clusters is None else self.clusters[rows],
            groups=None if self.groups is None else self.groups.take(rows),
            positions=self.positions[rows],
        )

    def where(self, row: int) -> str:
        """Name a row as the caller's DataFrame does."""
        return f"row {show(self.index[self.positions[row]])}"

    def __repr__(self) -> str:
        sizes = f"{len(self.step):,} rows, {len(self.starts):,} episodes"
        return f"Log({sizes}, {len(self.action)} actions, {self.kind}s, independent by {self.unit})"


def read_log(
    log: pd.DataFrame,
    *,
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
    by: Hashable | list[Hashable] | None = None,
) -> Log:
    """Check a log with one row per decision, and return it as arrays.

    Each keyword names the column that plays that role; by default it is the column of the same
    name, in any letter case. `prob` is the prefix of the per-action probability columns.
    `cluster` defaults to a `user` or `user_id` column. `by` defaults to a `period` column and
    takes several columns as a list, so `by=[]` asks for no groups.

    >>> read_log(pd.DataFrame({"Arm": ["a", "b"], "Reward": [1, 0], "p": 0.5}),
    ...          action="arm", propensity="p")
    Log(2 rows, 2 episodes, 2 actions, rewards, independent by row)
    """
    columns = Columns(log)
    chosen = dict(action=action, reward=reward, cost=cost, propensity=propensity)
    chosen |= dict(episode=episode, step=step, state=state, done=done, user=cluster)
    claimed = [columns.find(role, name) for role, name in chosen.items() if name is not None]

    def header(role: str) -> Hashable | None:
        name = columns.find(role, chosen.get(role))
        return None if chosen.get(role) is None and name in claimed else name

    if header("action") is None:
        columns.missing("'action' column", "Point action= at it.")
    kinds = [kind for kind in ("reward", "cost") if chosen[kind] is not None]
    kinds = kinds or [kind for kind in ("reward", "cost") if header(kind) is not None]
    if not kinds:
        columns.missing("'reward' or 'cost' column", "Point reward= or cost= at it.")
    if len(kinds) > 1:
        raise ValueError("the log has both a reward and a cost: choose one with reward= or cost=")
    payoff = columns.numbers(header(kinds[0]))
    if max(payoff.max(), -payoff.min()) > MAX_PAYOFF:
        columns.reject(header(kinds[0]), abs(payoff) > MAX_PAYOFF, f"is beyond ±{MAX_PAYOFF:g}")
    actions, chance, table = read_choices(columns, header("action"), header("propensity"), prob)
    order, steps = _order_rows(columns, header("episode"), header("step"))
    starts = np.flatnonzero(steps == 0)
    if header("done") is not None and len(starts) < len(steps):
        _check_endings(columns, header("done"), order, steps)

    def per_episode(name: Hashable) -> Labels:
        labels = columns.labels(name).take(order)
        changes = np.flatnonzero((np.diff(labels.codes) != 0) & (steps[1:] > 0))
        if changes.size:
            row = np.arange(len(steps))[order][changes[0] + 1]
            columns.fail(name, row, "differs from the step before, but an episode must keep one")
        return labels.take(starts)

    user = header("user") if header("user") is not None else header("user_id")
    if by is None:
        by = [] if header("period") is None else [header("period")]
    names = tuple(columns.find("by", name) for name in (by if isinstance(by, list) else [by]))
    return Log(
        kind=kinds[0],
        payoff=payoff[order],
        action=actions.take(order),
        propensity=chance[order],
        probabilities=None if table is None else table[:, order],
        state=None if header("state") is None else columns.labels(header("state")).take(order),
        step=steps,
        starts=starts,
        clusters=None if user is None else per_episode(user).codes,
        unit=str(user).strip() if user is not None else "episode" if steps.any() else "row",
        groups=_combine([per_episode(name) for name in names]),
        by=names,
        positions=columns.kept[order],
        index=log.index,
    )


def _order_rows(
    columns: Columns, episode: Hashable | None, step: Hashable | None
) -> tuple[np.ndarray | slice, np.ndarray]:
    """The order that sorts rows by episode and step, and the sorted steps counted from 0."""
    size = len(columns.frame)
    one_step = slice(None), np.zeros(size, dtype=np.intp)
    if episode is None:
        if step is not None and 1 < columns.frame[step].nunique() < size:
            columns.missing(f"'episode' column, yet {step!r} repeats", "Point episode= at it.")
        return one_step
    episodes = columns.labels(episode)
    if step is None:
        if len(episodes) < size:
            columns.missing(f"'step' column, yet {episode!r} repeats", "Point step= at it.")
        return one_step
    steps = columns.numbers(step)
    columns.reject(step, (steps < 0) | (steps != np.round(steps)), "is not a step: 0, 1, 2, ...")
    first = int(steps.min() > 0)
    steps = np.minimum(steps - first, size).astype(np.intp)
    key = episodes.codes * (size + 1) + steps
    order = slice(None) if np.all(key[1:] > key[:-1]) else np.argsort(key, kind="stable")
    lengths = np.bincount(episodes.codes)
    expected = np.arange(size) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    wrong = steps[order] != expected
    if wrong.any():
        at = int(wrong.argmax())
        row = np.arange(size)[order][at]
        fault = f"comes with step {expected[at] + first} missing"
        fault = "is repeated" if steps[row] < expected[at] else fault
        columns.fail(step, row, f"{fault} in episode {episodes.name(episodes.codes[row])}")
    return order, expected


def _check_endings(
    columns: Columns, done: Hashable, order: np.ndarray | slice, steps: np.ndarray
) -> None:
    last, short = np.empty((2, len(steps)), dtype=bool)
    last[order] = np.append(steps[1:] == 0, True)
    short[order] = steps < steps.max()
    ended = columns.flags(done)
    columns.reject(done, ended & ~last, "ends an episode that has later steps")
    columns.reject(
        done,
        ~ended & last & short,
        "marks an episode that was cut off, so its total is unknown. Wait for it to finish, or "
        "keep only the first steps of every episode",
    )


def _combine(parts: list[Labels]) -> Labels | None:
    if len(parts) < 2:
        return parts[0] if parts else None
    keys = pd.MultiIndex([part.values for part in parts], [part.codes for part in parts])
    return Labels(*keys.factorize())
