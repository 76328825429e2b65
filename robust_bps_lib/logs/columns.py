"""Find a log's columns and turn each into a checked array.

Every message names the column, the row (by its label in the DataFrame's index) and the value.
"""

import unicodedata
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Number
from typing import Any, NoReturn

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Labels:
    """A categorical column: row i holds `values[codes[i]]`. Whole numbers stay integers."""

    codes: np.ndarray
    values: pd.Index

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray | slice) -> "Labels":
        return Labels(self.codes[rows], self.values)

    def name(self, code: int) -> str:
        return show(self.values[code])


def compact(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Renumber non-negative integer keys from 0: each one's code, and the keys in use."""
    if keys.max() > 8 * len(keys):
        return pd.factorize(keys, sort=True)
    used = np.bincount(keys) > 0
    return keys if used.all() else (np.cumsum(used) - 1)[keys], np.flatnonzero(used)


def show(value: Any) -> str:
    return repr(value.item() if isinstance(value, np.generic) else value)


def plain(name: Any) -> str:
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


class Columns:
    """A DataFrame without its empty rows, whose headers match in any letter case."""

    def __init__(self, frame: pd.DataFrame, argument: str = "log") -> None:
        if not isinstance(frame, pd.DataFrame):
            raise ValueError(
                f"{argument} must be a pandas DataFrame, such as pd.read_csv(path) returns; "
                f"got {type(frame).__name__}"
            )
        self.kept = np.arange(len(frame))
        numeric_first = np.argsort([not _is_numeric(dtype) for dtype in frame.dtypes])
        if frame.size and frame.iloc[:, numeric_first[0]].hasnans:
            self.kept = np.flatnonzero(frame.notna().any(axis=1))
            frame = frame.iloc[self.kept]
        if frame.empty:
            raise ValueError(f"{argument} has no rows")
        self.frame = frame

    def find(self, role: str, chosen: Hashable | None = None) -> Hashable | None:
        """The header that the caller chose for `role`, or else the one called `role`, if any."""
        wanted = role if chosen is None else chosen
        found = [name for name in self.frame.columns if plain(name) == plain(wanted)]
        if chosen is not None and found.count(chosen) == 1:
            return chosen
        if chosen is None and found:  # read_csv renames a repeated header to "name.1"
            found += [name for name in self.frame.columns if plain(name) == f"{role}.1"]
        if len(found) > 1:
            raise ValueError(f"columns {found} could each be {role!r}: keep one")
        if not found and chosen is not None:
            self.missing(f"column {chosen!r} (given as {role}=)")
        return found[0] if found else None

    def missing(self, what: str, advice: str = "") -> NoReturn:
        headers = [str(name) for name in self.frame.columns]
        separators = [mark for mark in ";\t|" if mark in headers[0]]
        top = self.frame.head(20).to_csv().casefold()
        if separators and not headers[0].startswith("sep="):
            advice = f"The file seems to need pd.read_csv(path, sep={separators[0]!r})."
        elif "action" in top.partition("\n")[2] and "action" not in map(plain, headers):
            advice = "The header seems to lie below a title: use pd.read_csv(path, skiprows=...)."
        raise ValueError(f"the log has no {what}; its columns are {headers[:20]}. {advice}".strip())

    def reject(self, name: Hashable, bad: np.ndarray, reason: str) -> None:
        """Raise for the first row that `bad` marks."""
        if bad.any():
            self.fail(name, int(bad.argmax()), reason)

    def fail(self, name: Hashable, row: int, reason: str) -> NoReturn:
        where, value = show(self.frame.index[row]), show(self.frame[name].iloc[row])
        raise ValueError(f"column {name!r}, row {where}: {value} {reason}")

    def numbers(self, name: Hashable) -> np.ndarray:
        column = self.frame[name]
        if not _is_numeric(column.dtype):
            column = column.astype(object)
            text = np.array([not isinstance(cell, Number | np.bool_) for cell in column])
            text &= column.notna().to_numpy()
            unreadable = text & pd.to_numeric(column.astype(str), errors="coerce").isna().to_numpy()
            self.reject(
                name,
                unreadable if unreadable.any() else text,
                "is text, not a number. Remove units, totals and repeated headers; for decimal "
                "commas use pd.read_csv(path, decimal=',')",
            )
        values = column.to_numpy(dtype=float, na_value=np.nan)
        self.reject(name, ~np.isfinite(values), "is missing or not finite")
        return values

    def labels(self, name: Hashable) -> Labels:
        column = self.frame[name]
        if column.dtype == np.intp and column.min() >= 0:  # much faster than hashing
            codes, numbers = compact(column.to_numpy())
            return Labels(codes, pd.Index(numbers))
        codes, values = pd.factorize(column)
        self.reject(
            name,
            codes < 0,
            "is missing. If the label is a word such as 'None' or 'NA', use "
            "pd.read_csv(path, keep_default_na=False)",
        )
        values = pd.Index(np.asarray(values), tupleize_cols=False)
        if not _is_numeric(values.dtype):
            values = values.map(_tidy)
        # One empty row makes pandas read a column of integers as floats.
        if values.dtype.kind == "f" and np.all(
            (values == np.round(values)) & (abs(values) < 2**53)
        ):
            values = values.astype(np.int64)
        ranks, values = pd.factorize(values, sort=True)
        return Labels(ranks[codes], values)

    def flags(self, name: Hashable) -> np.ndarray:
        labels = self.labels(name)
        words = labels.values.map(plain)
        true, false = words.isin(["true", "1", "yes"]), words.isin(["false", "0", "no"])
        self.reject(name, ~(true | false)[labels.codes], "is neither true nor false")
        return true[labels.codes]


def _tidy(label: Any) -> Any:
    return unicodedata.normalize("NFC", label.strip()) if isinstance(label, str) else label


def _is_numeric(dtype: Any) -> bool:
    return dtype.kind in "biuf"
