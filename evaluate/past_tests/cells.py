"""Reading the needed columns of the rows that hold data, and encoding text labels as integers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from formulasmith.errors import FormulasmithError, unknown
from formulasmith.evaluate.past_tests.columns import key, outcome_of
from formulasmith.evaluate.past_tests.numbers import NOTHING, blank, by_value, encode, read_number
from formulasmith.evaluate.past_tests.sheets import BadRow, Batch, Sheet
from formulasmith.formulas.interpreter import Array

MAX_LABELS = 1_000_000
NO_USER = 0
_LONGEST_USER = 256
_MIDNIGHT = re.compile(r"[ t]00:00:00(\.0+)?(z|\+00:?00)?$")
_MOST_EQUAL_NOTES = 5


def label(text: str) -> str:
    """The canonical form of a label, which ignores case, spacing, Unicode forms, quotes and a final full stop."""
    plain = " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").replace("\ufeff", "").split())
    return plain.strip('"').casefold().removesuffix(".")


class Labels(NamedTuple):
    """A column of text labels, encoded as integers."""

    column: str
    codes: Array
    """Each row's code, which is the same for all spellings of a label."""
    shown: list[str]
    """Each code's first spelling."""
    respelt: dict[str, str] = {}
    """Maps each other spelling of a label to its first."""

    @staticmethod
    def of(name: str, column: Any) -> Labels:
        by_spelling, by_label, shown = dict[str | None, int](), dict[str, int](), list[str]()

        def codes(cells: Any) -> list[int]:
            spellings = cells.cast(pa.string()).to_pylist()
            for spelling in spellings:
                if spelling not in by_spelling:
                    by_spelling[spelling] = by_label.setdefault(label(spelling or ""), len(by_label))
                    shown.extend([(spelling or "").strip()] * (len(by_label) - len(shown)))
            if len(shown) > MAX_LABELS:
                raise FormulasmithError(
                    f"{name!r} has over {MAX_LABELS:,} labels. Check which columns name the tests."
                )
            return [*map(by_spelling.__getitem__, spellings)]

        numbers = by_value(column, codes, int)
        firsts = ((text.strip(), shown[code]) for text, code in by_spelling.items() if text)
        return Labels(name, numbers, shown, {text: first for text, first in firsts if text != first})

    def only(self, rows: Array | slice) -> Labels:
        return self._replace(codes=self.codes[rows])

    def among(self, labels: Collection[str]) -> Array:
        """A mask of the rows whose label, in canonical form, is one of `labels`."""
        wanted = np.array([label(text) in labels for text in self.shown], bool)
        return wanted[self.codes] if wanted.any() else np.zeros(len(self.codes), bool)

    @property
    def present(self) -> list[str]:
        return [self.shown[code] for code in np.flatnonzero(np.bincount(self.codes))]


def grouped(*codes: Array) -> Array:
    """Each row's group: the combinations of `codes` that occur are numbered from 0, in lexicographic order."""
    groups = np.zeros(len(codes[0]), np.int32)
    for each in codes:
        size = int(each.max(initial=0)) + 1
        if (int(groups.max(initial=0)) + 1) * size > 4 * MAX_LABELS:
            groups = np.unique(groups.astype(np.int64) * size + each, return_inverse=True)[1].astype(np.int32)
            continue
        groups *= size
        groups += each
        occurs = np.zeros(int(groups.max(initial=0)) + 1, bool)
        occurs[groups] = True
        groups = groups if occurs.all() else (np.cumsum(occurs, dtype=np.int32) - 1)[groups]
    return groups


def sizes_of(groups: Array) -> Array:
    """The number of rows in each group. A single `np.bincount` would first copy a long column into wider integers."""
    count = count_of(groups)
    return sum(
        np.bincount(part, minlength=count) for part in np.array_split(groups, len(groups) // MAX_LABELS + 1)
    )  # type: ignore[return-value]


def count_of(groups: Array) -> int:
    return int(groups.max(initial=-1)) + 1


def owner_of(groups: Array, values: Array) -> Array:
    """For each group, the value that its rows share."""
    owners = np.zeros(count_of(groups), values.dtype)
    owners[groups] = values
    return owners


def listing(texts: Sequence[str], most: int = 4) -> str:
    return ", ".join(repr(text[:30]) for text in texts[:most]) + ", …" * (len(texts) > most)


class Condition(NamedTuple):
    """One column's part of `--where`."""

    place: int
    values: tuple[str, ...]
    excludes: bool

    def holds(self, labels: Labels) -> Array:
        numbers = {read_number(value, ".") for value in self.values if any(map(str.isdigit, value))}
        numbers = {number for number in numbers if abs(number) < 1e15}  # Longer ids collide as floats.
        texts = {_MIDNIGHT.sub("", label(value)) for value in self.values}
        wanted = {
            label(text)
            for text in labels.shown
            if _MIDNIGHT.sub("", label(text)) in texts or read_number(text, ".") in numbers
        }
        return labels.among(wanted) != self.excludes  # type: ignore[no-any-return]


def conditions(where: Mapping[str, Sequence[str]], names: Sequence[str]) -> list[Condition]:
    """The conditions of `--where`. A column name that ends in ! comes from NAME!=VALUE, and excludes its values."""
    found = []
    for name, values in where.items():
        if key(name) not in map(key, names):
            raise unknown("column in --where", name.removesuffix("!"), filter(None, names))
        found.append(Condition([*map(key, names)].index(key(name)), tuple(values), name.endswith("!")))
    return found


class Cells(NamedTuple):
    """The columns that were kept from a sheet, for the rows that hold data and meet `--where`."""

    names: list[str]
    columns: dict[int, Any]
    """Chunked Arrow arrays, by their place in the header."""
    rows: Array
    """Each kept row's number in the sheet, counted from 0 below the header."""
    users: Array | None
    """A hash of each row's user."""

    def take_labels(self, place: int | None) -> Labels:
        """Encode a column as labels, and drop it from `columns` to save memory. None gives all rows one label."""
        if place is None:
            return Labels("", np.zeros(len(self.rows), np.int8), ["-"])
        labels = Labels.of(self.names[place], self.columns.pop(place))
        pa.default_memory_pool().release_unused()
        return labels

    def text(self, place: int, row: int) -> str:
        cell = self.columns[place][int(row)].as_py()
        return "" if cell is None else str(cell).strip()[:40]


def read_cells(
    sheet: Sheet,
    batches: Iterator[Batch],
    roles: Mapping[str, int],
    others: Iterable[int],
    where: Sequence[Condition],
    left_out: Counter[str],
) -> Cells:
    """Read the columns that have a role, and those at `others`. `left_out` counts the dropped rows by cause."""
    chunks: dict[int, list[Any]] = {place: [] for role, place in roles.items() if role != "user"}
    chunks |= {place: [] for place in others}
    # A bytearray grows in place, whereas concatenating arrays would hold the data twice.
    rows, users, first, met = bytearray(), bytearray(), 0, [dict[str, None]() for _ in where]
    encoded = (
        [encode(c) if place in chunks else c for place, c in enumerate(b)] for b in batches if len(b[0])
    )
    for batch in _read_ahead(encoded):
        keep = _data_rows(sheet, batch, Labels.of("", batch[roles["variant"]]), roles, first, left_out)
        for condition, values in zip(where, met, strict=True):
            labels = Labels.of("", batch[condition.place])
            holds = condition.holds(labels)
            values.update(dict.fromkeys(labels.only(keep).present[:8]))
            left_out["not chosen by --where"] += int((keep & ~holds).sum())
            keep &= holds
        for place, chunk in chunks.items():
            # Encoding again removes the dropped rows' values from the column's dictionary.
            chunk.append(
                batch[place] if keep.all() else encode(batch[place].filter(keep).dictionary_decode())
            )
        rows += np.arange(first, first + len(keep), dtype=np.uint32)[keep].data
        if "user" in roles:
            users += _hashed(batch[roles["user"]])[keep].data
        first += len(keep)
    if not rows:
        offers = [
            f"{sheet.names[c.place]!r} has {listing([*values], 8)}"
            for c, values in zip(where, met, strict=True)
        ]
        raise FormulasmithError(
            f"no row meets --where. {'; '.join(offers)}."
            if where
            else "no experiment has two or more variants."
        )
    columns = {place: pa.chunked_array(chunk) for place, chunk in chunks.items()}
    return Cells(
        sheet.names,
        columns,
        np.frombuffer(rows, np.uint32),
        np.frombuffer(users, np.uint64) if users else None,
    )


def _read_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Arrow releases the GIL, so the next batch is parsed while this one is worked on."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _data_rows(
    sheet: Sheet, batch: Batch, variants: Labels, roles: Mapping[str, int], first: int, left_out: Counter[str]
) -> Array:
    """A mask of the rows that hold data: not empty, a note, or a repeated header as in concatenated files."""
    header, no_outcome = [key(name) for name in sheet.names], blank(batch[roles[outcome_of(roles)]])
    keep = np.ones(len(no_outcome), bool)

    def leave_out(row: int, cause: str) -> None:
        left_out[cause] += bool(keep[row])
        keep[row] = False

    def texts(row: int) -> list[str]:
        return [str(column[row].as_py() or "").strip() for column in batch]

    like_header = {label(text) for text in variants.shown if text and key(text) in header}
    suspects = np.flatnonzero(variants.among(like_header)) if like_header else np.zeros(0, int)
    if len(suspects):
        # A variant may be called "treatment" like its column, so a header must have a column name as its outcome too.
        outcomes = Labels.of("", batch[roles[outcome_of(roles)]].take(suspects))
        suspects = suspects[
            outcomes.among({label(text) for text in outcomes.shown if text and key(text) in header})
        ]
    for row in suspects.tolist():
        if [*map(key, texts(row))] != header:
            raise BadRow(
                first + row, "it is a header with other columns. Give all parts the same, in the same order."
            )
        leave_out(row, "with the header again")
        for title in range(row - 1, max(row - 1 - sheet.titles, -1), -1):
            if (
                np.isfinite(read_number(texts(title)[roles[outcome_of(roles)]], "."))
                or sum(map(bool, texts(title))) > 2
            ):
                break
            leave_out(title, "with a title or a note")
    if no_outcome.any():
        # A row without an outcome is a visitor who paid nothing, and not a note, if other rows have its variant too.
        rare = np.bincount(variants.codes)[variants.codes] <= _MOST_EQUAL_NOTES
        unknown = rare & ~np.isin(variants.codes, variants.codes[~no_outcome])
        suspects = np.flatnonzero(no_outcome & (unknown | variants.among({""})))
        bare = np.all([blank(column.take(suspects)) for column in batch[1:]], axis=0)
        for row in suspects[bare].tolist():
            leave_out(row, "with a title or a note" if texts(row)[0] else "with no text")
        comments = (
            pc.starts_with(batch[0].cast(pa.string()), "# ").fill_null(False).to_numpy(zero_copy_only=False)
        )
        for row in np.flatnonzero(comments & no_outcome).tolist():
            leave_out(row, "with a title or a note")
    return keep


def _hashed(column: Any) -> Array:
    """A 64-bit hash of each cell, so that ten million users' names need not be held. An empty cell gives NO_USER."""
    text = pc.ascii_trim_whitespace(column.cast(pa.string()).fill_null(""))
    text = pc.if_else(pc.is_in(text, pa.array(NOTHING)), "", text)
    if pc.max(pc.binary_length(text)).as_py() > _LONGEST_USER:
        text = pc.utf8_slice_codeunits(text, -_LONGEST_USER)
    width = -(-max(pc.max(pc.binary_length(text)).as_py(), 1) // 8) * 8
    padded = pc.ascii_rpad(text, width, "\0")
    words = np.frombuffer(padded.buffers()[2], np.uint64, len(text) * width // 8).reshape(len(text), -1)
    hashes = np.full(len(text), NO_USER, np.uint64)
    # Hashing runs from the end, where zero padding leaves the hash at 0, so the padded width does not matter.
    for word in words.T[::-1]:
        hashes ^= word
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes
