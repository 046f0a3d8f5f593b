"""Raw logs, in which a row is one visitor, or one of a user's visits."""

from collections.abc import Mapping, Sequence

import numpy as np

from formulasmith.errors import FormulasmithError
from formulasmith.evaluate.past_tests.cells import NO_USER, Labels, count_of, grouped, owner_of, sizes_of
from formulasmith.evaluate.past_tests.columns import kind_of
from formulasmith.evaluate.past_tests.numbers import MARKS, read_number
from formulasmith.evaluate.past_tests.summary import is_time
from formulasmith.formulas.interpreter import Array

_FEWEST_VISITORS = 5
_SMALLEST_COUNT = 20
_PLACEHOLDER_ROWS = 30
_MOST_ROWS_A_USER = 100
_ROWS_AT_ONCE = 1 << 16
NO_VISITORS = (
    "there is no column of visitors, and the rows look like sums and not like single visitors. Name that column "
    "with --column impressions=NAME. If each row is one visitor, say so with an empty --column impressions="
)


def require_single_visitors(
    variants: Array, rewards: Array, others: Sequence[Labels], has_users: bool
) -> None:
    """Refuse a summary whose column of visitors was not recognised. `others` has the first rows of other columns."""
    rows, top = np.median(sizes_of(variants)), variants[: len(others[0].codes)] if others else variants
    counts = [
        column for column in others if kind_of(column.column) in ("", "visitors") and _holds_counts(column)
    ]
    # A summary has one row for each variant, date and segment.
    repeating = [column for column in others if 2 * len(column.present) <= len(top) and not has_users]
    keys = [column.codes for column in repeating if is_time(column) or kind_of(column.column) == "segment"]
    is_short = rows < _FEWEST_VISITORS or (keys and count_of(grouped(top, *keys)) == len(top))
    is_named = not has_users and any(kind_of(column.column) == "visitors" for column in counts)
    if rows == 1 or is_named or (is_short and (counts or (rewards > 1).all())):
        raise FormulasmithError(NO_VISITORS)


def _holds_counts(column: Labels) -> bool:
    numbers = np.fmax.reduce([[read_number(text, mark) for text in column.present[:50]] for mark in MARKS])
    return bool(len(numbers) and (numbers % 1 == 0).all() and np.median(numbers) >= _SMALLEST_COUNT)


def by_user(
    experiments: Array,
    variants: Array,
    users: Array,
    rewards: Array,
    names: Mapping[str, str],
    cumulative: bool,
    is_chosen: bool,
) -> tuple[Array, Array, list[str]]:
    """Combine each user's rows into one visitor. Return the variants, the rewards and remarks on what was done.

    `users` is overwritten. `names` has the names of the user and outcome columns, by role. `is_chosen` is true if the
    user column was named in an option.
    """
    anonymous, keys = users == NO_USER, users
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        keys[part] += experiments[part].astype(np.uint64) * np.uint64(0xBF58476D1CE4E5B9)
    _make_distinct(keys, anonymous)
    if not _repeats(keys):
        return variants, rewards, []
    remarks = []
    if (shared := _placeholders(keys, variants)).any():
        remarks.append(
            f"{shared.sum():,} rows share a placeholder for their {names['user']!r}, and each is a visitor."
        )
        _make_distinct(keys, shared)
    order = np.argsort(keys + variants.astype(np.uint64))
    keys, variants, rewards = keys[order], variants[order], rewards[order]
    starts = np.flatnonzero(np.r_[True, (np.diff(keys) != 0) | (np.diff(variants) != 0)])
    user = names["user"]
    crossed = _repeats(keys[starts])
    # Such a column more likely names accounts, or users whose every visit was assigned anew.
    if (
        not is_chosen
        and len(keys) > len(starts)
        and (len(keys) > _MOST_ROWS_A_USER * len(starts) or crossed > 0.2 * len(starts))
    ):
        raise FormulasmithError(
            f"the values of {user!r} have many rows each, or rows in several variants. To count each as one "
            f"visitor of each variant, add --column user={user!r}. To count each row, add an empty --column user="
        )
    if crossed:
        remarks.append(f"In {crossed:,} cases a {user!r} is in another variant too, and counts in each.")
    if len(starts) == len(keys):
        return variants, rewards, remarks
    highest, lowest = np.maximum.reduceat(rewards, starts), np.minimum.reduceat(rewards, starts)
    paid_and_returned = (np.diff(np.r_[starts, len(keys)]) > 1) & ((highest != 0) | (lowest != 0))
    if "clicks" in names:
        combined, how = highest, "who converted if any of the rows did"
    elif cumulative:
        combined, how = highest, "with the highest of the running totals"
    elif (
        "sum" not in names and paid_and_returned.any() and (highest == lowest)[paid_and_returned].mean() > 0.9
    ):
        raise FormulasmithError(
            f"the rows of a {user!r} repeat one {names['reward']!r}. If that is the user's total, add --cumulative "
            f"to count it once. If each row is a payment, add --column sum={names['reward']!r}."
        )
    else:
        combined, how = np.add.reduceat(rewards, starts), "with the sum of the amounts"
    remarks.append(
        f"The rows of each {user!r} count as one visitor, {how}: {len(keys):,} rows gave {len(starts):,} visitors."
    )
    return variants[starts], combined, remarks


def _make_distinct(keys: Array, rows: Array) -> None:
    keys[rows] = (np.flatnonzero(rows).astype(np.uint64) + np.uint64(1)) * np.uint64(0x94D049BB133111EB)


def _placeholders(keys: Array, variants: Array) -> Array:
    """A mask of the rows of placeholder users such as "(not set)", who have very many rows in several variants."""
    _, users, rows = np.unique(keys, return_inverse=True, return_counts=True)
    crosses = np.bincount(users, variants != owner_of(users, variants)[users]) > 0
    return np.asarray((crosses & (rows > _PLACEHOLDER_ROWS * np.median(rows)))[users])


def _repeats(keys: Array) -> int:
    ordered = np.sort(keys)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def summed(variants: Array, rewards: Array) -> Array:
    """Each variant's visitors, non-zero rewards, sum of rewards and sum of squares, with shape (4, variants)."""
    count, paid = count_of(variants), np.flatnonzero(rewards != 0)
    payers, amounts = variants[paid], rewards[paid]
    weights = (None, amounts, amounts * amounts)
    return np.array([sizes_of(variants), *(np.bincount(payers, each, count) for each in weights)], float)
