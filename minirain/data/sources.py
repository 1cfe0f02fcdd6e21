"""The one path from any source to data that is ready to train on."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from minirain.data.column import name_key
from minirain.data.download import PUBLISHED, download
from minirain.data.encoders import Encoded, Encoder, IdEncoder, TableEncoder
from minirain.data.files import DataError, quote, say
from minirain.data.generator import synthetic
from minirain.data.kinds import CATEGORIES, NUMBERS
from minirain.data.labels import read_labels
from minirain.data.libfm import ABSENT, read_libfm
from minirain.data.splits import Data, assemble, split_keeping_copies, split_rows
from minirain.data.table import Table, read_table
from minirain.data.tabular import DROPPED, LABEL, from_log, from_tables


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
    _kept: Any = None,  # an encoder, only to resume a run of format version 1
) -> Data:
    """Read, split and encode `source`.

    It is a name ("synthetic", "frappe", "movielens"), a libFM file, a table (a delimited file, a
    DataFrame or a dict of columns), or a folder of files that are split already. A table needs
    `target`, its column of labels, or else `negatives=(user, item)` if it is a log of positives.
    `drop`, `categories` and `numbers` overrule the kinds of columns.
    """
    roles = [
        (name, kind)
        for names, kind in ((drop, DROPPED), (categories, CATEGORIES), (numbers, NUMBERS))
        for name in ([names] if isinstance(names, str) else names)
    ]
    if negatives is not None and len(set(map(name_key, negatives))) != 2:
        raise DataError("--negatives takes two different columns: the user's and the item's.")
    is_table = target is not None or negatives is not None
    if isinstance(source, str) and (source == "synthetic" or source in PUBLISHED):
        if is_table or roles:
            raise DataError(f"--target and --negatives are for tables, and {source} is not one.")
        if source == "synthetic":
            return synthetic(seed=seed)
        return from_libfm(download(source), source, seed, "utf-8")

    source = path_or_table(source)
    is_path = isinstance(source, Path)
    files = split_files(source) if is_path and source.is_dir() else [source]
    name = source.resolve().name if is_path else "table"
    if not is_table:
        if roles or not is_path:
            raise DataError("A table needs --target, or --negatives if it is a log of positives.")
        return from_libfm(files, name, seed, encoding, _kept)
    names = list(map(str, negatives or [str(target)]))
    tables, has_header = [], True if _kept else None
    for file in files:
        tables.append(read_table(file, names, has_header, encoding, decimal).without_empty_rows())
        has_header = tables[0].has_header
    if not negatives:
        return from_tables(tables, name, seed, names[0], roles, _kept)
    if len(tables) > 1:
        raise DataError("--negatives takes one table: a log is split after it is sampled.")
    if target is not None:
        labels = read_labels(tables[0][target], [])
        cause = "differs from the first label, but --negatives is for a log of positives only"
        tables[0][target].refuse(labels != labels[:1], cause)
        roles.append((target, LABEL))
    return from_log(tables[0], name, seed, names, roles, _kept)


def encode(source: Any, encoder: Encoder, encoding: str, decimal: str | None) -> Encoded:
    """Further rows, all of them and in order, for a model that was trained with `encoder`."""
    source = path_or_table(source)
    if isinstance(encoder, TableEncoder):
        names = [column.name for column in encoder.columns]
        table = read_table(source, names, not encoder.n_positions, encoding, decimal)
        return encoder.encode(table if table.has_header else in_position(table, encoder))
    if not isinstance(source, Path):
        raise DataError("This model was trained on libFM text, so it takes a libFM file.")
    return encoder.encode(read_libfm(source, encoding, need_labels=False))


def in_position(table: Table, encoder: TableEncoder) -> Table:
    """Without a header, a file has all the training file's columns, or all but the label."""
    width = len(table.columns)
    if width == encoder.n_positions:
        return table
    names = [str(i) for i in range(encoder.n_positions) if str(i) != encoder.label]
    if width != len(names):
        raise DataError(
            f"The file has {width} columns. Without a header, it needs the training file's "
            f"{encoder.n_positions}, or those without the label."
        )
    return Table(replace(x, name=name) for x, name in zip(table.columns, names, strict=True))


def path_or_table(source: Any) -> Any:
    if isinstance(source, str | os.PathLike):
        return Path(os.path.expanduser(source))
    if not hasattr(source, "items"):
        raise DataError(f"Give a path, a DataFrame or a dict, not a {type(source).__name__}.")
    return source


def split_files(folder: Path) -> list[Path]:
    names = [x.name for x in folder.iterdir() if x.is_file() and not x.name.startswith(".")]
    found = [
        [name for name in names if re.search(rf"(?i)(?<![a-z]){word}", name)]
        for word in ("train", "(valid|(val|dev)(?![a-z]))", "test")
    ]
    files = [folder / name for matches in found for name in matches]
    if list(map(len, found)) not in ([1, 1, 1], [1, 0, 1]) or len(set(files)) < len(files):
        raise DataError(
            f"{folder} must hold one file each with train, validation and test in its name, and "
            "no name may have two of them. The validation file may be left out. Otherwise give the "
            "path of a single file."
        )
    say(f"Reading {', '.join(quote(file.name) for file in files)}.")
    return files


def from_libfm(files: list[Path], name: str, seed: int, encoding: str, kept: Any = None) -> Data:
    """With a `kept` encoder from version 1, the split is that version's too."""
    first, *_ = contents = [read_libfm(file, encoding) for file in files]
    notes: list[str]
    if kept:
        split, notes = split_rows(len(first.labels), seed, len(files)), []
    else:
        split, notes = split_keeping_copies(first.cells(), first.labels, seed, len(files))
    training = first[split[0]]
    if (training.ids == ABSENT).all():
        raise DataError(f"No training row of {name} has a feature.")
    encoder = IdEncoder.fit(training)
    encoded, labels = [encoder.encode(x) for x in contents], [x.labels for x in contents]
    return assemble(name, encoder, encoded, labels, split, "label", notes)
