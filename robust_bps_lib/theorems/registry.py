"""What a theorem check reports, and the list of all checks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

__all__ = ["Check", "Claim", "check_theorems"]

Relation = Literal["=", "≤"]


@dataclass(frozen=True)
class Claim:
    """One comparison between two independently computed numbers.

    >>> Claim.compare("squares are small", [0.25, 0.81], "≤", [0.5, 0.9])
    squares are small (worst of 2): 0.81 ≤ 0.9 holds
    """

    statement: str
    left: float
    relation: Relation
    right: float
    tolerance: float
    entries: int = 1  # how many comparisons this one is the worst of

    @classmethod
    def compare(
        cls,
        statement: str,
        left: ArrayLike,
        relation: Relation,
        right: ArrayLike,
        *,
        tolerance: ArrayLike | None = None,
    ) -> "Claim":
        """Compare entry by entry and keep the entry that comes closest to failing.

        `tolerance` is absolute. By default it is 1e-10 times the largest finite entry, or 1e-10
        if all are below one.
        """
        sides = np.array(np.broadcast_arrays(left, right), dtype=float).reshape(2, -1)
        if tolerance is None:
            tolerance = 1e-10 * np.abs(sides[np.isfinite(sides)]).max(initial=1)
        slack = np.broadcast_to(tolerance, np.broadcast(left, right).shape).ravel()
        worst = np.argmax(_excess(sides[0], relation, sides[1]) - slack)
        first, second = sides[:, worst].tolist()
        return cls(statement, first, relation, second, float(slack[worst]), len(slack))

    @property
    def holds(self) -> bool:
        return bool(_excess(self.left, self.relation, self.right) <= self.tolerance)

    def __repr__(self) -> str:
        verdict = "holds" if self.holds else "FAILS"
        sides = f"{self.left:.6g} {self.relation} {self.right:.6g}"
        if self.tolerance > 1e-6 * max(abs(self.left), abs(self.right), 1):
            sides += f" ± {self.tolerance:.2g}"
        among = f" (worst of {self.entries:,})" * (self.entries > 1)
        return f"{self.statement}{among}: {sides} {verdict}"


@dataclass(frozen=True)
class Check:
    """The claims that make up one result. The first is its headline.

    >>> Check((Claim.compare("one and one", 1 + 1, "=", 2),)).holds
    True
    """

    claims: tuple[Claim, ...]

    @property
    def holds(self) -> bool:
        return all(claim.holds for claim in self.claims)

    @property
    def headline(self) -> Claim:
        """The first claim that fails or, if none does, the first."""
        return min(self.claims, key=lambda claim: claim.holds)

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.claims))


@dataclass(frozen=True)
class Result:
    """A numbered result of one of the papers, its check, and arguments to run the check on."""

    kind: str
    title: str
    check: Callable[..., Check]
    example: Callable[[], tuple[Any, ...]]


RESULTS: dict[str, Result] = {}
Checker = TypeVar("Checker", bound=Callable[..., Check])


def theorem(
    name: str, kind: str, title: str, *, example: Callable[[], tuple[Any, ...]] = tuple
) -> Callable[[Checker], Checker]:
    """List a check under `name`, such as "audit-3.4". `example` builds its default arguments."""

    def register(check: Checker) -> Checker:
        RESULTS[name] = Result(kind, title, check, example)
        return check

    return register


def check_theorems(*names: str) -> pd.DataFrame:
    """Run the named checks, or all of them, each on its default instance.

    Each row shows both sides of a result's main claim, or of its first failing one. To check your
    own instance, call the function named in the `check` column, from `robust_bps_lib.theorems`.

    >>> check_theorems("audit-3.4")[["relation", "holds"]]
              relation  holds
    audit-3.4        =   True
    """
    rows = {}
    for name in names or sorted(RESULTS):
        if name not in RESULTS:
            raise ValueError(f"no result is named {name!r}: choose from {sorted(RESULTS)}")
        result = RESULTS[name]
        check = result.check(*result.example())
        rows[name] = {
            "title": result.title,
            "claim": check.headline.statement,
            "left": check.headline.left,
            "relation": check.headline.relation,
            "right": check.headline.right,
            "holds": check.holds,
            "check": result.check.__name__,
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _excess(left: Any, relation: Relation, right: Any) -> Any:
    with np.errstate(invalid="ignore"):  # equal infinities agree; a NaN never holds
        gap = np.where(left == right, 0.0, np.subtract(left, right))
    return np.abs(gap) if relation == "=" else gap
