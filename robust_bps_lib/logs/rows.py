"""Group a log's rows by integer keys, and pass over them in blocks."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

BLOCK = 1 << 15  # rows whose temporaries stay in the cache, so that time grows as the log does


def compact(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Renumber non-negative integer keys from 0: each one's code, and the keys in use."""
    if (largest := keys.max()) > 8 * len(keys):
        return pd.factorize(keys, sort=True)
    used = np.zeros(largest + 1, dtype=bool)
    used[keys] = True
    return keys if used.all() else (np.cumsum(used) - 1).take(keys), np.flatnonzero(used)


def split(keys: np.ndarray) -> list[np.ndarray]:
    """The rows that hold each key in use."""
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")  # a radix sort
    return [rows for rows in np.split(order, np.cumsum(np.bincount(keys))[:-1]) if rows.size]


def representative(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """One of the values that go with each key."""
    table = np.zeros(keys.max() + 1, dtype=values.dtype)
    table[keys] = values
    return table


def blocks(count: int, size: int = BLOCK) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def sum_blocks(sums: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    """Add up the `sums` of each block of the arrays."""
    parts = [sums(*(array[rows] for array in arrays)) for rows in blocks(len(arrays[0]))]
    return np.sum(parts, axis=0)


def magnitude(values: np.ndarray) -> float:
    """The largest absolute value."""
    return max(values.max(), -values.min())
