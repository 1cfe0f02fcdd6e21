"""The paper's two models."""

from minirain.models.deep_crossing import DeepCrossing
from minirain.models.fm import FM

MODELS = {"fm": "FM", "deep-crossing": "Deep Crossing"}  # as typed, and as shown

__all__ = ["FM", "MODELS", "DeepCrossing"]
