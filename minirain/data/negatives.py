"""Negative sampling: from a log of what users did, add rows for what they did not."""

from dataclasses import replace

import numpy as np

from minirain.data.files import DataError
from minirain.data.table import Table

PER_POSITIVE = 2  # as in the paper


def add_negatives(log: Table, user: str, item: str, seed: int) -> tuple[Table, np.ndarray]:
    """The log labelled +1, then copies labelled -1, each with an item that its user never has.

    Rows without a user or an item log nothing, and are left out.
    """
    complete = np.flatnonzero(~log[user].is_empty & ~log[item].is_empty)
    if not len(complete):
        raise DataError("Negative sampling needs rows with both a user and an item.")
    log = Table(column.take(complete) for column in log.columns)
    users = log[user].categories[1].astype(np.int64)
    names, places = log[item].categories
    logged, items = np.unique(places, return_inverse=True)
    item_names, n_items, n_rows = [names[i] for i in logged], len(logged), len(users)

    used = np.unique(users * n_items + items)  # each user's items, sorted and side by side
    n_used = np.bincount(used // n_items)
    log[user].refuse(n_used[users] == n_items, "has every item, so it can have no negatives")
    first = np.cumsum(n_used) - n_used

    # Draw k, and take the user's k-th unused item: k plus the used items that come before it.
    copied = np.tile(users, PER_POSITIVE)
    k = np.random.default_rng([seed, 2]).integers(n_items - n_used[copied])
    unused_before = used - (np.arange(len(used)) - first[used // n_items])
    drawn = k + np.searchsorted(unused_before, copied * n_items + k, "right") - first[copied]

    rows = np.tile(np.arange(n_rows), 1 + PER_POSITIVE)
    sampled = replace(log[item].take(rows), cells=item_names, codes=np.concatenate([items, drawn]))
    table = Table(sampled if column is log[item] else column.take(rows) for column in log.columns)
    return table, np.where(np.arange(len(rows)) < n_rows, 1.0, -1.0)
