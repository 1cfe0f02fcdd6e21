"""A trained model with all that it needs to predict from a user's own rows, and its file."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from minirain import nn
from minirain.autograd import Tensor
from minirain.data.dataset import Dataset
from minirain.data.encoders import UNSEEN, Encoder, IdEncoder, TableEncoder
from minirain.data.features import Categories, Frequent, Numbers, Quantiles
from minirain.data.files import DataError, say
from minirain.data.sources import encode
from minirain.data.splits import NEEDS_FIXED_FIELDS
from minirain.runs.archive import read_archive, write_archive
from minirain.runs.settings import RunError, Settings
from minirain.training import predict, rmse
from minirain.training.checkpoint import under

MODEL_FILE = "model.npz"
COLUMN_KINDS = {cls.__name__.lower(): cls for cls in (Categories, Numbers, Quantiles, Frequent)}


@dataclass(frozen=True)
class LabelScale:
    """Models learn (label − mean) / std, so that one learning rate suits stars and prices alike.

    For a logistic loss, `mean` and `std` are such that the two labels become 0 and 1.
    """

    mean: float
    std: float
    low: float
    high: float
    logistic: bool = False

    @classmethod
    def fit(cls, labels: np.ndarray, loss: str) -> LabelScale:
        labels = labels.astype(np.float64)
        mean, std, low, high = (float(f(labels)) for f in (np.mean, np.std, np.min, np.max))
        if loss == "logistic":
            return cls(low, high - low, low, high, logistic=True)
        # An extreme that several rows share is a bound, as five stars are. Any other is only the
        # largest so far, and a prediction may pass it, though not into another sign.
        counts, span = np.unique(labels, return_counts=True)[1], high - low
        if len(counts) > 2 and counts[0] == 1:
            low = low - span if low < 0 else max(low - span, 0.0)
        if len(counts) > 2 and counts[-1] == 1:
            high = high + span if high > 0 else min(high + span, 0.0)
        return cls(mean, std, low, high)

    def standardise(self, labels: np.ndarray) -> np.ndarray:
        return ((labels.astype(np.float64) - self.mean) / self.std).astype(np.float32)

    def applied_to(self, rows: Dataset) -> Dataset:
        return Dataset(*rows.inputs, self.standardise(rows.labels))

    def restore(self, outputs: np.ndarray) -> np.ndarray:
        outputs = outputs.astype(np.float64)
        if self.logistic:
            outputs = Tensor(outputs).sigmoid().data
        return (outputs * self.std + self.mean).clip(self.low, self.high)

    def error(self, outputs: np.ndarray, standardised: np.ndarray) -> float:
        """The validation metric: the RMSE of the predictions, in units of `std`."""
        return rmse((self.restore(outputs) - self.mean) / self.std, standardised)

    def shown(self, loss: float) -> float:
        """A training loss on the labels' own scale."""
        return loss if self.logistic else loss * self.std**2


@dataclass(frozen=True, repr=False)
class Predictor:
    model: nn.Module
    settings: Settings
    encoder: Encoder
    n_fields: int
    scale: LabelScale
    encoding: str = "utf-8"  # of the training file
    metrics: dict[str, Any] = field(default_factory=dict)  # empty until the run has ended

    def predict(
        self, source: Any, *, encoding: str | None = None, decimal: str | None = None
    ) -> np.ndarray:
        """One prediction for each row of a file, DataFrame or dict, on the labels' own scale."""
        rows = encode(source, self.encoder, encoding or self.encoding, decimal)
        if self.settings.model != "fm" and not rows.fixed_fields:
            raise DataError(f"{NEEDS_FIXED_FIELDS} This model has {self.n_fields} fields.")
        if n_unseen := int(rows.has_unseen.sum()):
            say(f"{n_unseen:,} of {len(rows.ids):,} rows have {UNSEEN}.")
        return self.predict_encoded(*rows.inputs) if len(rows.ids) else np.zeros(0)

    def predict_encoded(self, *inputs: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # an output that overflowed to NaN says nothing
            return self.scale.restore(np.nan_to_num(predict(self.model, *inputs)))

    def save(self, folder: Path) -> None:
        header: dict[str, Any] = {
            "settings": asdict(self.settings),
            "n_fields": self.n_fields,
            "labels": asdict(self.scale),
            "encoding": self.encoding,
            "metrics": self.metrics,
        }
        if isinstance(self.encoder, TableEncoder):
            header["table"] = {k: x for k, x in vars(self.encoder).items() if k != "columns"}
        encoder_header, encoder_arrays = pack_encoder(self.encoder)
        weights = {f"weights/{name}": x for name, x in self.model.live_state().items()}
        write_archive(folder / MODEL_FILE, header | encoder_header, weights | encoder_arrays)


def load(folder: str | os.PathLike[str], device: str = "cpu") -> Predictor:
    """The best model of the run in `folder`, whichever device it was trained on."""
    path = Path(os.path.expanduser(folder)) / MODEL_FILE
    if not path.is_file():
        raise RunError(f"There is no {path}. Give the folder that `train --out` wrote.")
    with read_archive(path) as (header, arrays):
        settings, n_fields = Settings(**header["settings"]), header["n_fields"]
        encoder, scale = unpack_encoder(header, arrays), LabelScale(**header["labels"])
        model = settings.make_model(encoder.n_features, n_fields, seed=0)
        model.load_state_dict(under("weights/", arrays))
        encoding, metrics = header.get("encoding", "utf-8"), header["metrics"]
    return Predictor(model.eval().to(device), settings, encoder, n_fields, scale, encoding, metrics)


def pack_encoder(encoder: Encoder) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if isinstance(encoder, IdEncoder):
        return {"columns": None}, {f"libfm/{name}": x for name, x in vars(encoder).items()}
    return {"columns": [{"kind": type(c).__name__.lower(), **vars(c)} for c in encoder.columns]}, {}


def unpack_encoder(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Encoder:
    if header["columns"] is None:
        return IdEncoder(**under("libfm/", arrays))
    columns = [COLUMN_KINDS[c.pop("kind")](**c) for c in header["columns"]]
    return TableEncoder(columns, **header.get("table", {}))
