"""The one path from any source to data that is ready to train on."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from minirain.data.column import Column
from minirain.data.dataset import Dataset
from minirain.data.download import PUBLISHED, download
from minirain.data.encoders import Categories, Encoded, Encoder, IdEncoder, Numbers, TableEncoder
from minirain.data.files import DataError, quote
from minirain.data.generator import synthetic
from minirain.data.kinds import CATEGORIES, NUMBERS, guess_kind
from minirain.data.libfm import ABSENT, read_libfm
from minirain.data.negatives import PER_POSITIVE, add_negatives
from minirain.data.splits import Data, split_rows
from minirain.data.table import Table, name_key, read_table

DROPPED = "as asked"


def load(
    source: Any,
    *,
    seed: int = 0,
    target: str | None = None,
    negatives: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    categories: Sequence[str] = (),
    numbers: Sequence[str] = (),
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> Data:
    """Read, split and encode `source`.

    It is a name ("synthetic", "frappe", "movielens"), a libFM file, a folder of three, or a table:
    a delimited file, a DataFrame or a dict of columns. A table needs `target`, its column of
    labels, or else `negatives=(user, item)` if it is a log of positives. `drop`, `categories` and
    `numbers` name the columns whose kind is not to be guessed.
    """
    kinds = [
        (name, kind)
        for names, kind in ((drop, DROPPED), (categories, CATEGORIES), (numbers, NUMBERS))
        for name in ([names] if isinstance(names, str) else names)
    ]
    if negatives is not None and len(set(map(name_key, negatives))) != 2:
        raise DataError("--negatives takes two different columns: the user's and the item's.")
    is_name = isinstance(source, str) and (source == "synthetic" or source in PUBLISHED)
    source = source if is_name else path_or_table(source)

    if target is not None or negatives is not None:
        if is_name or (isinstance(source, Path) and source.is_dir()):
            raise DataError(f"--target and --negatives are for one table, and {source} is not one.")
        table = read_table(source, list(negatives or [str(target)]), encoding, decimal)
        name = source.name if isinstance(source, Path) else "table"
        return from_table(table, name, seed, target, negatives, kinds)
    if kinds or not (is_name or isinstance(source, Path)):
        raise DataError("A table needs --target, or --negatives if it is a log of positives.")
    if source == "synthetic":
        return synthetic(seed=seed)
    if is_name:
        return from_libfm(download(source), source, seed, "utf-8")
    files = split_files(source) if source.is_dir() else [source]
    return from_libfm(files, source.resolve().name, seed, encoding)


def encode(source: Any, encoder: Encoder, encoding: str, decimal: str | None) -> Encoded:
    """Further rows, all of them and in order, for a model that was trained with `encoder`."""
    source = path_or_table(source)
    if isinstance(encoder, TableEncoder):
        names = [column.name for column in encoder.columns]
        return encoder.encode(read_table(source, names, encoding, decimal))
    if not isinstance(source, Path):
        raise DataError("This model was trained on libFM text, so it takes a libFM file.")
    return encoder.encode(read_libfm(source, encoding, need_labels=False))


def path_or_table(source: Any) -> Any:
    if isinstance(source, str | os.PathLike):
        return Path(os.path.expanduser(source))
    if not hasattr(source, "items"):
        raise DataError(f"Give a path, a DataFrame or a dict, not a {type(source).__name__}.")
    return source


def split_files(folder: Path) -> list[Path]:
    names = [path.name for path in folder.iterdir() if not path.name.startswith(".")]
    found = [
        [name for name in names if re.search(rf"(?i)(?<![a-z]){word}", name)]
        for word in ("train", "valid", "test")
    ]
    if any(len(matches) != 1 for matches in found):
        raise DataError(
            f"{folder} must hold one libFM file each with train, validation and test in its "
            "name. Otherwise give the path of a single file."
        )
    return [folder / name for (name,) in found]


def from_libfm(files: list[Path], name: str, seed: int, encoding: str) -> Data:
    parts = [read_libfm(file, encoding) for file in files]
    if len(parts) == 1:
        parts = [parts[0][rows] for rows in split_rows(len(parts[0].labels), seed)]
    if (parts[0].ids == ABSENT).all():
        raise DataError(f"No training row of {name} has a feature.")
    encoder = IdEncoder.fit(parts[0])
    encoded, labels = [encoder.encode(part) for part in parts], [part.labels for part in parts]
    return assemble(name, encoder, encoded, labels, "label", [])


def from_table(
    table: Table,
    name: str,
    seed: int,
    target: str | None,
    negatives: Sequence[str] | None,
    asked: list[tuple[str, str]],
) -> Data:
    n_read, notes = len(table.columns[0].codes) if table.columns else 0, []
    if target is not None:
        column, label_name = table[target], f"label {quote(table[target].name)}"
        column.refuse(column.is_gap, "is missing, but every row needs a label")
        labels = column.checked_numbers("A label is a number, true or false, or yes or no")
        if negatives:
            column.refuse(labels != labels[:1], "differs from the first, so this is no raw log")
    if negatives:
        table, labels = add_negatives(table, negatives[0], negatives[1], seed)
        n_read, n_logged = int((labels > 0).sum()), n_read
        if n_read < n_logged:
            notes.append(f"rows left out for lack of a user or an item: {n_logged - n_read:,}")
        label_name = f"label ({PER_POSITIVE} negatives sampled for each of {n_read:,} rows)"
        asked = asked + [(column_name, CATEGORIES) for column_name in negatives]

    kinds = {} if target is None else {table[target]: "the label"}
    for column_name, kind in asked:
        if kinds.setdefault(table[column_name], kind) != kind:
            raise DataError(f"Column {quote(column_name)} is given two roles. Choose one.")
    parts = split_rows(len(labels), seed)
    originals = parts[0][parts[0] < n_read]  # sampled copies would hide that a row id is unique
    fields: list[Categories | Numbers] = []
    for column in table.columns:
        kind = kinds.get(column) or guess_kind(column, originals, labels[originals])
        if kind in (CATEGORIES, NUMBERS):
            fields.append((Categories if kind == CATEGORIES else Numbers).fit(column, parts[0]))
            notes.append(f"{quote(column.name)}: {describe(column, fields[-1], parts[0])}")
        elif kind != "the label":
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


def describe(column: Column, field: Categories | Numbers, rows: np.ndarray) -> str:
    if isinstance(field, Categories):
        return f"categories, {len(field.categories):,} distinct"
    numbers = column.numbers[rows[~column.is_gap[rows]]]
    gaps = f", {column.is_gap.sum():,} missing" if column.is_gap.any() else ""
    return f"numbers, {len(np.unique(numbers)):,} distinct, mean {field.mean:.4g}{gaps}"


def assemble(
    name: str,
    encoder: Encoder,
    parts: list[Encoded],
    labels: list[np.ndarray],
    label_name: str,
    notes: list[str],
) -> Data:
    distinct = np.unique(labels[0])
    if len(distinct) == 1:
        raise DataError(
            f"Every training label is {distinct[0]:g}, so there is nothing to learn. A log of "
            "positives needs negative sampling: give it as a table, with --negatives USER ITEM."
        )
    notes.append(f"{label_name}: {len(distinct):,} distinct, {distinct[0]:g} to {distinct[-1]:g}")
    if n_unseen := parts[1].has_unseen.sum() + parts[2].has_unseen.sum():
        notes.append(f"validation and test rows with an id unseen in training: {n_unseen:,}")
    train, validation, test = (Dataset(*x.inputs, y) for x, y in zip(parts, labels, strict=True))
    fixed = all(part.fixed_fields for part in parts)
    return Data(train, validation, test, encoder.n_features, name, encoder, fixed, tuple(notes))
