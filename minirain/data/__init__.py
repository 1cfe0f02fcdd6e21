"""From files, tables and names to arrays that a model can train on. Start at `load`."""

from minirain.data.dataset import Dataset, Splits
from minirain.data.files import DataError
from minirain.data.generator import synthetic
from minirain.data.sources import load
from minirain.data.splits import Data

__all__ = ["Data", "DataError", "Dataset", "Splits", "load", "synthetic"]
