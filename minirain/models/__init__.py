"""The paper's two models."""

from minirain.models.deep_crossing import DeepCrossing
from minirain.models.fm import FM

__all__ = ["FM", "DeepCrossing"]
