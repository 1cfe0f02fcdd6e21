"""The one path from any source to data that is ready to train on."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from minirain.data.download import PUBLISHED, download
from minirain.data.encoders import Encoded, Encoder, IdEncoder, TableEncoder
from minirain.data.files import DataError
from minirain.data.generator import synthetic
from minirain.data.kinds import CATEGORIES, NUMBERS
from minirain.data.libfm import ABSENT, read_libfm
from minirain.data.splits import Data, assemble, split_rows
from minirain.data.table import name_key, read_table
from minirain.data.tabular import DROPPED, from_table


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
