"""Train on your own data and keep the result in a folder: `train`, then `load` and `predict`."""

from minirain.runs.fit import train
from minirain.runs.predictor import Predictor, load
from minirain.runs.settings import RunError, Settings

__all__ = ["Predictor", "RunError", "Settings", "load", "train"]
