"""From a table's columns to labels and fields."""

from collections.abc import Sequence

import numpy as np

from minirain.data.column import Column
from minirain.data.encoders import Categories, Numbers, TableEncoder
from minirain.data.files import DataError, quote
from minirain.data.kinds import CATEGORIES, NUMBERS, guess_kind
from minirain.data.negatives import PER_POSITIVE, add_negatives
from minirain.data.splits import Data, assemble, split_rows
from minirain.data.table import Table

LABEL, DROPPED = "label", "as asked"


def from_table(
    table: Table,
    name: str,
    seed: int,
    target: str | None,
    negatives: Sequence[str] | None,
    asked: list[tuple[str, str]],
) -> Data:
    """`asked` pairs a column's name with CATEGORIES, NUMBERS or DROPPED."""
    notes = []
    if target is not None:
        labels, label_name = read_labels(table[target]), f"label {quote(table[target].name)}"
        n_real, asked = len(labels), [(target, LABEL), *asked]
        if negatives:
            cause = "differs from the first label, but --negatives is for a log of positives only"
            table[target].refuse(labels != labels[:1], cause)
    if negatives:
        n_read = len(table[negatives[0]].codes)
        table, labels = add_negatives(table, negatives[0], negatives[1], seed)
        n_real, asked = int((labels > 0).sum()), asked + [(x, CATEGORIES) for x in negatives]
        label_name = f"label ({PER_POSITIVE} negatives sampled for each of {n_real:,} rows)"
        if n_real < n_read:
            notes.append(f"rows left out for lack of a user or an item: {n_read - n_real:,}")

    kinds: dict[Column, str] = {}
    for column_name, kind in asked:
        if kinds.setdefault(table[column_name], kind) != kind:
            raise DataError(f"Column {quote(column_name)} is given two roles. Choose one.")
    parts = split_rows(len(labels), seed)
    real = parts[0][parts[0] < n_real]  # sampled copies would hide that a row id is unique
    fields: list[Categories | Numbers] = []
    for column in table.columns:
        kind = kinds.get(column) or guess_kind(column, real, labels[real])
        if kind in (CATEGORIES, NUMBERS):
            fields.append((Categories if kind == CATEGORIES else Numbers).fit(column, parts[0]))
            notes.append(f"{quote(column.name)}: {describe(column, fields[-1], parts[0])}")
        elif kind != LABEL:
            notes.append(f"{quote(column.name)}: left out, {kind}")
    if not fields:
        why = "; ".join(notes[:5]) or "there is only the label"
        raise DataError(
            f"No column is left to learn from ({why}). To keep a column, name it in --categories "
            "or --numbers."
        )
    encoder = TableEncoder(fields)
    encoded = encoder.encode(table)
    split_labels = [labels[rows].astype(np.float32) for rows in parts]
    return assemble(name, encoder, [encoded[r] for r in parts], split_labels, label_name, notes)


def read_labels(column: Column) -> np.ndarray:
    column.refuse(column.is_gap, "is missing, but every row needs a label")
    labels = column.checked_numbers("A label is a number, true or false, or yes or no")
    last, above = labels[-1:].sum(), labels[:-1]
    if abs(last) > 2 * abs(above).max(initial=0) and np.isclose(last, above.sum(), atol=0):
        is_last = np.arange(len(labels)) == len(above)
        column.refuse(is_last, "is the sum of the labels above it. Remove the row of totals")
    return labels


def describe(column: Column, field: Categories | Numbers, rows: np.ndarray) -> str:
    if isinstance(field, Categories):
        text, gaps = f"categories, {len(field.categories):,} distinct", column.is_empty
    else:
        numbers, gaps = column.numbers[rows[~column.is_gap[rows]]], column.is_gap
        text = f"numbers, {len(np.unique(numbers)):,} distinct, mean {field.mean:.4g}"
    return text + f", {gaps.sum():,} missing" * bool(gaps.any())
