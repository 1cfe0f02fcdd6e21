"""A run's folder: whose it is, and the checkpoint that lets the run go on."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from minirain.data import Data
from minirain.runs.archive import read_archive, write_archive
from minirain.runs.predictor import MODEL_FILE, pack_encoder
from minirain.runs.settings import RunError, Settings, flag

CHECKPOINT_FILE, METRICS_FILE, FIGURE_FILE = "checkpoint.npz", "metrics.json", "loss.png"
RUN_FILES = (METRICS_FILE, FIGURE_FILE, MODEL_FILE, CHECKPOINT_FILE)

State = dict[str, np.ndarray]


def require_usable(folder: Path, resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise RunError("Give --resume or --overwrite, not both.")
    if folder.exists() and not folder.is_dir():
        raise RunError(f"{folder} is a file, but --out takes a folder.")
    found = [name for name in RUN_FILES if (folder / name).exists()]
    if found and not overwrite and not (resume and CHECKPOINT_FILE in found):
        advice = "Continue it with --resume" if CHECKPOINT_FILE in found else "It cannot be resumed"
        raise RunError(
            f"{folder} already holds a run ({', '.join(found)}). {advice}; or replace it with "
            "--overwrite, or choose another --out."
        )


class Checkpoint:
    """The state of a run, with the settings and the data that it belongs to."""

    def __init__(self, folder: Path, settings: Settings, data: Data) -> None:
        self.path = folder / CHECKPOINT_FILE
        self.header: dict[str, Any] = {"settings": asdict(settings), "data": fingerprint(data)}

    def begin(self) -> None:
        """Claim the folder now, so that a second run cannot start in it during the first epoch."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        for name in RUN_FILES:
            self.path.with_name(name).unlink(missing_ok=True)
        self.write({})

    def write(self, state: State) -> None:
        write_archive(self.path, self.header, state)

    def read(self) -> State:
        with read_archive(self.path) as (stored, state):
            changes = [
                f"{flag(name)} was {was} and is now {now}"
                for name, was in stored["settings"].items()
                if (now := self.header["settings"][name]) != was
            ]
            if stored["data"] != self.header["data"]:
                changes.insert(0, "the data, or how it is read and split, has changed")
        if changes:
            raise RunError(
                f"Cannot resume {self.path.parent}: {'; '.join(changes)}. Repeat the first "
                "command with --resume, or choose another --out."
            )
        return state


def fingerprint(data: Data) -> str:
    """Of the rows as the model sees them, so a file may be moved or saved anew."""
    header, arrays = pack_encoder(data.encoder)
    digest = hashlib.sha256(json.dumps(header).encode())
    for array in (*arrays.values(), *data.train.arrays, *data.validation.arrays, *data.test.arrays):
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
