"""From tables to labels and fields."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from minirain.data.column import Column
from minirain.data.encoders import TableEncoder
from minirain.data.features import fit_features
from minirain.data.files import DataError, quote
from minirain.data.kinds import CATEGORIES, NUMBERS, WHOLE_NUMBERS, kind_of
from minirain.data.labels import read_labels, refuse_totals, two_words
from minirain.data.negatives import PER_POSITIVE, add_negatives, item_columns
from minirain.data.splits import Data, assemble, split_groups, split_keeping_copies, split_rows
from minirain.data.table import Table

LABEL, DROPPED = "label", "as asked"
USED = CATEGORIES, NUMBERS, WHOLE_NUMBERS

Roles = list[tuple[str, str]]  # columns' names, each with CATEGORIES, NUMBERS or DROPPED


def from_tables(
    tables: list[Table], name: str, seed: int, target: str, roles: Roles, kept: TableEncoder | None
) -> Data:
    """One table to split, or the user's own two or three. A `kept` encoder is from version 1."""
    first, label = tables[0], tables[0][target]
    words = two_words(label)
    labels = [read_labels(table[target].read_like(label.mark), words) for table in tables]
    if len(labels[0]) < 2:
        raise DataError(f"{name} has too few rows to learn from: {len(labels[0])}.")
    kinds = kinds_of(first, [(target, LABEL), *roles])
    if kept:
        parts, remarks = split_rows(len(labels[0]), seed, len(tables)), []
    else:
        for table, own in zip(tables, labels, strict=True):
            refuse_totals(table, table[target], own)
        cells = [column.categories[1] for column in used_columns(first, kinds)]
        parts, copies = split_keeping_copies(cells, labels[0], seed, len(tables))
        remarks = notes(kinds) + copies
    encoder = kept or replace(fit_encoder(first, kinds, parts[0]), label=label.name, words=words)
    files = [encoder.encode(table) for table in tables]
    return assemble(name, encoder, files, labels, parts, f"label {quote(label.name)}", remarks)


def from_log(
    log: Table, name: str, seed: int, pair: Sequence[str], roles: Roles, kept: TableEncoder | None
) -> Data:
    """A log of positives. A `kept` encoder is from version 1, and so are its sample and split."""
    user, item = pair
    complete = ~log[user].is_empty & ~log[item].is_empty
    if not complete.any():
        raise DataError("Negative sampling needs rows with both a user and an item.")
    log = log.where(complete)
    kinds = kinds_of(log, [*roles, (user, CATEGORIES), (item, CATEGORIES)])
    of_item = [] if kept else item_columns(Table(used_columns(log, kinds)), user, item)
    table, labels = add_negatives(log, user, item, of_item, seed)
    users, (names, items) = table[user].categories[1].astype(np.int64), table[item].categories
    pairs = users * len(names) + items  # each goes to one part, so no test row is known by heart
    parts = split_rows(len(labels), seed) if kept else split_groups(pairs, seed)
    encoder = kept or fit_encoder(table, kinds, parts[0])

    remarks = [] if kept else notes(kinds)
    remarks += [f"{quote(column.name)} describes the item" for column in of_item]
    if not complete.all():
        remarks.append(f"rows left out for lack of a user or an item: {(~complete).sum():,}")
    label = f"label ({PER_POSITIVE} negatives sampled for each of {complete.sum():,} rows)"
    return assemble(name, encoder, [encoder.encode(table)], [labels], parts, label, remarks)


def kinds_of(table: Table, roles: Roles) -> dict[str, str]:
    asked: dict[Column, str] = {}
    for name, role in roles:
        if asked.setdefault(table[name], role) != role:
            raise DataError(f"Column {quote(name)} is given two roles. Choose one.")
    return {column.name: asked.get(column) or kind_of(column) for column in table.columns}


def used_columns(table: Table, kinds: dict[str, str]) -> dict[Column, str]:
    used = {table[name]: kind for name, kind in kinds.items() if kind in USED}
    if not used:
        why = "; ".join(notes(kinds)[:5]) or "there is only the label"
        raise DataError(
            f"No column is left to learn from ({why}). To keep a column, name it in --categories "
            "or --numbers."
        )
    return used


def fit_encoder(table: Table, kinds: dict[str, str], rows: np.ndarray) -> TableEncoder:
    used = used_columns(table, kinds)
    features = [x for column, kind in used.items() for x in fit_features(column, kind, rows)]
    marks = {column.name: column.mark for column, kind in used.items() if kind != CATEGORIES}
    return TableEncoder(features, marks, n_positions=0 if table.has_header else len(kinds))


def notes(kinds: dict[str, str]) -> list[str]:
    return [
        f"{quote(name)}: {kind if kind in USED else 'left out, ' + kind}"
        for name, kind in kinds.items()
        if kind != LABEL
    ]
