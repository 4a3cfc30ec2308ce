"""A table's columns as numbers, flags and labels. What could be read in two ways is refused, with its row."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tabgym.errors import ModelError
from tabgym.mdp.labels import SPARE_NUMBERS, number_labels, plain
from tabgym.mdp.tables import cells
from tabgym.support.arrays import Array, Bools, Floats, Ints

Names: TypeAlias = Sequence[Hashable]


@dataclass
class Table:
    """Equally long columns by role. A column that is not numeric is interpreted one distinct cell at a time.

    Attributes:
        columns: The pandas Series of each role.
        origin: "file", whose labels are all text; "frame", whose types pandas may have guessed; or "python".
        has_other_columns: Whether the source has columns without a role.
        locate: Names a row's place in a file, or the file alone.
        decimal_mark: What the point in 1.234 is taken for if no other number shows it: "." or unknown.
    """

    columns: dict[str, list[Any]]
    origin: str = "python"
    has_other_columns: bool = False
    locate: Callable[[int | None], str] | None = None
    decimal_mark: str | None = "."

    def __len__(self) -> int:
        return len(self.columns["state"][0])

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    @property
    def marks_ends(self) -> bool:
        """Whether a column says where episodes terminate."""
        return "terminated" in self or "done" in self

    def fill(self, role: str, source: str, where: Bools) -> None:
        """Give the empty cells of `role`, in some rows, the values of `source`."""
        for part, (column, values) in enumerate(zip(self.columns[role], self.columns[source], strict=True)):
            if where.any() and (empty := where & column.isna().to_numpy()).any():
                filled = np.where(empty, values.to_numpy(object), column.to_numpy(object))
                self.columns[role][part] = pd.Series(filled, dtype=object)

    def numbers(self, role: str, finite: bool = True) -> Floats:
        """A column of numbers. Unless they must be `finite`, a column that is numeric already is not checked."""
        (column,) = self.columns[role]
        if _is_numeric(column):
            values: Floats = column.to_numpy(float)
            if not finite:
                return values
        else:
            codes, distinct = _distinct(role, column)
            values = np.array([*map(_number, distinct), np.nan])[codes]
            self._refuse_thousands(role, codes, distinct)
        self.require(np.isfinite(values) if finite else ~np.isnan(values), role, "must be a finite number")
        return values

    def rewards(self, finite: bool = True) -> Floats:
        """The rewards, or the negated costs."""
        return 0.0 - self.numbers("cost", finite) if "cost" in self else self.numbers("reward", finite)

    def flags(self, role: str) -> Bools:
        """A column of true and false. An empty cell, or an absent column, is false."""
        if role not in self:
            return np.zeros(len(self), bool)
        (column,) = self.columns[role]
        if column.dtype == bool:
            return np.asarray(column)
        codes, distinct = _distinct(role, column)
        flags = [cells.FLAGS.get(str(cell).casefold()) for cell in distinct] + [False]
        known = np.array([flag is not None for flag in flags])
        self.require(known[codes], role, "must be true or false, or 1 or 0")
        return np.array(flags, bool)[codes]

    def terminated(self) -> Bools:
        """Where episodes terminate. `done` is set at a time limit too, so `truncated` overrides it."""
        if "terminated" in self or "done" not in self:
            return self.flags("terminated")
        return self.flags("done") & ~self.flags("truncated")

    def labels(self, *roles: str, names: Names | None = None) -> tuple[list[Ints], Names]:
        """The indices of roles that share their labels, and the names in index order.

        A role with several columns has tuples as labels.
        """
        groups = list(zip(*(self.columns[role] for role in roles), strict=True))
        if len(groups) == 1 and names is None and (size := _index_range(groups[0])):
            return [np.asarray(column, np.int64) for column in groups[0]], range(size)
        if len(groups) == 1:
            codes, labels = self._labels(roles, 0, names)
        else:
            codes, labels = _tuples([self._labels(roles, part, None) for part in range(len(groups))])
        indices, names = number_labels(roles[0], labels, names)
        return np.split(indices[codes], len(roles)), names

    def require(self, good: Bools, role: str, rule: str, part: int = 0) -> None:
        """Refuse the table at the first row that is not `good`, and show what `role` holds there."""
        if good.all():
            return
        row = int(good.argmin())
        cell = plain(self.columns[role][part].iloc[row])
        if self.locate is None:
            shown = "missing" if role.endswith(("state", "action")) and _is_missing(cell) else repr(cell)
            raise ModelError(f"{role}[{row}] is {shown[:60]}, but {rule}")
        text = str(cell).strip()[:60]
        raise self.error(
            row, f"{role} is {repr(text) if text and not _is_missing(cell) else 'empty'}, but {rule}"
        )

    def error(self, row: int | None, cause: str) -> ModelError:
        """The error to raise for a fault in a row, or in the whole table."""
        if self.locate:
            return ModelError(f"{self.locate(row)}: {cause}")
        return ModelError(cause if row is None else f"row {row}: {cause}")

    def _labels(self, roles: Sequence[str], part: int, names: Names | None) -> tuple[Ints, list[Any]]:
        """One code per row of the roles' columns, laid end to end, and the label that each code stands for."""
        codes, used = [], []
        distinct: list[Any] = []
        for role in roles:
            own_codes, own = _distinct(role, self.columns[role][part], strip=self.origin == "file")
            self.require(own_codes >= 0, role, "must be a name or a number", part)
            codes.append(own_codes + len(distinct))
            distinct += own
            used.append(own)
        labels = _declared(distinct, names) if names is not None else None
        if labels is None and (
            self.origin == "file" or (self.origin == "frame" and _is_half_parsed(distinct))
        ):
            labels = cells.labels(distinct)
            if self.origin == "file" and names is None and (slip := find_slip(used)):
                for role, own_codes in zip(roles, codes, strict=True):
                    good = np.array([cell != slip[0] for cell in distinct])[own_codes]
                    self.require(good, role, slip[1], part)
        return np.concatenate(codes), labels or distinct

    def _refuse_thousands(self, role: str, codes: Ints, distinct: list[Any]) -> None:
        """1,234 and 1.234 mean what the table's other numbers show their mark to mean."""
        suspects = [
            cell for cell in distinct if isinstance(cell, str) and cells.MAYBE_THOUSANDS.fullmatch(cell)
        ]
        if not suspects:
            return
        numeric = (self.columns[other][0] for other in ("probability", "reward", "cost") if other in self)
        marks = {cells.decimal_mark(cell) for column in numeric for cell in map(str, column.unique())} - {
            None
        }
        unclear = {cell for cell in suspects if (marks or {self.decimal_mark}) != {cell[-4]}}
        rule = "that may mean thousands or decimals: drop the mark for thousands, or append a 0"
        self.require(np.array([cell not in unclear for cell in distinct] + [True])[codes], role, rule)


def find_slip(columns: Sequence[Sequence[Any]]) -> tuple[str, str] | None:
    """A cell that looks mistyped, and why, given the distinct cells of columns that share their labels.

    A slip would silently make a new state or action.
    """
    distinct = list(dict.fromkeys(cell for column in columns for cell in column))
    words = [cell for cell in distinct if isinstance(cell, str) and not cells.is_number(cells.literal(cell))]
    if not words:
        return None
    if len(words) < len(distinct) and {word.casefold() for word in words} <= cells.MISSING:
        return words[0], "the other labels are numbers"
    # Labels that all the columns use, such as the genotypes AA, Aa and aa, are taken to be meant.
    meant = set.intersection(*map(set, columns)) if len(columns) > 1 else set()
    spellings: dict[str, str] = {}
    for cell in sorted(distinct, key=lambda cell: cell not in meant):
        text = str(cell)
        if text.startswith("'") or isinstance(cells.literal(text), tuple):
            continue
        first = spellings.setdefault(re.sub(r"^0+(?=\d)|\s", "", text.casefold()), text)
        if cell not in meant and cells.unescaped(first) != cells.unescaped(text):
            return cell, f"is spelt {first!r} elsewhere"
    return None


def _is_numeric(column: Any) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"


def _is_missing(cell: Any) -> bool:
    return pd.isna(cell) is True


def _number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return cells.number(cell) if isinstance(cell, str) else np.nan


def _distinct(role: str, column: Any, strip: bool = True) -> tuple[Ints, list[Any]]:
    """One code per row, and the distinct cells. An empty cell has the code -1."""
    if column.dtype == object and isinstance(column.iloc[0], list | np.ndarray):
        column = column.map(lambda cell: tuple(np.ravel(cell).tolist()), na_action="ignore")
    try:
        codes, found = pd.factorize(column)
    except (TypeError, ValueError) as cause:
        raise ModelError(f"{role} must hold a number, a name or a tuple in each row: {cause}") from None
    distinct = found.tolist()
    if strip and not _is_numeric(column):
        stripped = [cell.strip() or None if isinstance(cell, str) else cell for cell in distinct]
        if stripped != distinct:
            merged, found = pd.factorize(pd.Series([*stripped, None], dtype=object))
            return merged[codes], found.tolist()
    return codes, distinct


def _index_range(columns: Sequence[Any]) -> int:
    """How many indices the columns span, or 0 unless they hold whole numbers from 0 up with few gaps."""
    size = 0
    for column in columns:
        if not _is_numeric(column) or column.dtype == bool:
            return 0
        values = column.to_numpy()
        if values.dtype == np.int64:
            values = values.view(np.uint64)  # a negative number wraps around, so one pass finds it
        elif not values.min() >= 0:
            return 0
        if not (largest := values.max()) <= SPARE_NUMBERS + len(values):
            return 0
        if values.dtype.kind == "f" and (values != np.floor(values)).any():
            return 0
        if largest > SPARE_NUMBERS and (np.bincount(values.astype(np.int64)) == 0).sum() > SPARE_NUMBERS:
            return 0
        size = max(size, int(largest) + 1)
    return size


def _is_half_parsed(distinct: Sequence[Any]) -> bool:
    """Whether there are both numbers and their texts, as when pandas reads "end" in only one column."""
    texts = (cell for cell in distinct if isinstance(cell, str))
    return any(map(cells.is_number, distinct)) and any(cells.is_number(cells.literal(text)) for text in texts)


def _declared(distinct: Sequence[Any], names: Names) -> list[Any] | None:
    """The declared name of each cell, matched by value or else by text. None unless all cells have one."""
    known: Mapping[Any, Any] = {str(name): name for name in names} | {name: name for name in names}
    found = []
    for cell in distinct:
        value = cells.literal(cell) if isinstance(cell, str) else cell
        forms = cell, value, cells.unescaped(str(cell))
        if not (matches := [known[form] for form in forms if form in known]):
            return None
        found.append(matches[0])
    return found


def _tuples(parts: Sequence[tuple[Ints, list[Any]]]) -> tuple[Ints, list[Any]]:
    """The codes and labels of several columns, combined into those of tuples."""
    combined: Array = np.zeros(len(parts[0][0]), np.int64)
    for codes, labels in parts:
        combined, _ = pd.factorize(combined * len(labels) + codes)
    example = np.empty(combined.max() + 1, np.int64)
    example[combined] = np.arange(len(combined))
    components = ([labels[code] for code in codes[example].tolist()] for codes, labels in parts)
    return combined, list(zip(*components, strict=True))
