"""Modules, layers and losses."""

from minirain.nn.batch_norm import BatchNorm
from minirain.nn.dropout import Dropout
from minirain.nn.embedding import Embedding
from minirain.nn.linear import Linear
from minirain.nn.losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss
from minirain.nn.module import Module, Parameter, ReLU, Sequential
from minirain.nn.randomness import generator, seeded

__all__ = [
    "BatchNorm",
    "Dropout",
    "Embedding",
    "Linear",
    "Module",
    "Parameter",
    "ReLU",
    "Sequential",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "generator",
    "mse_loss",
    "seeded",
]
