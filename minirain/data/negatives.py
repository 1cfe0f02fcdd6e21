"""Negative sampling: from a log of what users did, add rows for what they did not."""

import numpy as np

from minirain.data.column import Column
from minirain.data.kinds import NUMBER_LIKE
from minirain.data.table import Table

PER_POSITIVE = 2  # as in the paper


def add_negatives(
    log: Table, user: str, item: str, of_item: list[Column], seed: int
) -> tuple[Table, np.ndarray]:
    """The log labelled +1, then copies labelled -1, each with an item that its user never has.

    The columns `of_item` change with the item: a mismatch would give the negative away.
    """
    users = log[user].categories[1].astype(np.int64)
    _, items, n_logged = np.unique(log[item].categories[1], return_inverse=True, return_counts=True)
    n_items, n_rows, rng = len(n_logged), len(users), np.random.default_rng([seed, 2])

    used = np.unique(users * n_items + items)  # each user's items, sorted and side by side
    n_used = np.bincount(used // n_items)
    log[user].refuse(n_used[users] == n_items, "has every item, so it can have no negatives")
    first = np.cumsum(n_used) - n_used

    # Draw k, and take the user's k-th unused item: k plus the used items that come before it.
    copied = np.tile(users, PER_POSITIVE)
    k = rng.integers(n_items - n_used[copied])
    unused_before = used - (np.arange(len(used)) - first[used // n_items])
    drawn = k + np.searchsorted(unused_before, copied * n_items + k, "right") - first[copied]

    rows = np.tile(np.arange(n_rows), 1 + PER_POSITIVE)
    place = (np.cumsum(n_logged) - n_logged)[drawn] + rng.integers(n_logged[drawn])
    item_rows = np.concatenate([rows[:n_rows], items.argsort(kind="stable")[place]])
    columns = (x.take(item_rows if x in (log[item], *of_item) else rows) for x in log.columns)
    return Table(columns, log.has_header), np.where(np.arange(len(rows)) < n_rows, 1.0, -1.0)


def item_columns(log: Table, user: str, item: str) -> list[Column]:
    """Those that differ less within an item than within a user, by a tenth or more."""
    others = [column for column in log.columns if column not in (log[user], log[item])]
    return [x for x in others if spread(x, log[item]) < 0.9 * spread(x, log[user])]


def spread(column: Column, by: Column) -> float:
    """How much `column` differs, on average, between two rows that agree in `by`."""
    groups = by.categories[1]
    order = np.lexsort([np.random.default_rng(0).random(len(groups)), groups])
    if (column.matches(NUMBER_LIKE) | column.is_gap).all() and not column.is_gap.all():
        steps = abs(np.diff(np.unique(column.numbers, return_inverse=True)[1][order]))  # in rank
    else:
        steps = np.diff(column.categories[1][order]) != 0
    within = steps[np.diff(groups[order]) == 0]
    return float((within if len(within) else steps).mean())
