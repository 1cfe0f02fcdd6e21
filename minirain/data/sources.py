"""The one path from any source to data that is ready to train on."""

from pathlib import Path
from typing import Any

from minirain.data.dataset import Dataset
from minirain.data.generator import synthetic
from minirain.data.libfm import ABSENT, read_libfm
from minirain.data.splits import Data, split_rows
from minirain.data.text import DataError
from minirain.data.vocabulary import Vocabulary


def load(source: Any, *, seed: int = 0, encoding: str = "utf-8") -> Data:
    if isinstance(source, str) and source == "synthetic":
        return synthetic(seed=seed)
    path = Path(source)
    if path.is_dir():
        parts = [read_libfm(file, encoding) for file in split_files(path)]
    else:
        rows = read_libfm(path, encoding)
        parts = [rows[chosen] for chosen in split_rows(len(rows.labels), seed)]
    vocabulary = Vocabulary.fit(parts[0])
    train, validation, test = (
        Dataset(*vocabulary.encode(part).inputs, part.labels) for part in parts
    )
    fixed = not any((part.ids == ABSENT).any() for part in parts)
    return Data(train, validation, test, vocabulary.n_features, path.name, vocabulary, fixed, ())


def split_files(folder: Path) -> list[Path]:
    found = [sorted(folder.glob(f"*{word}*")) for word in ("train", "valid", "test")]
    if any(len(files) != 1 for files in found):
        raise DataError(f"{folder} must hold one libFM file each for train, validation and test.")
    return [files[0] for files in found]
