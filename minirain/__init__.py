"""A minimal framework for learning how models are optimised, and the Rain mechanism."""

from minirain import nn, optim
from minirain.autograd import Tensor, concatenate, gradcheck, no_grad, operation
from minirain.models import FM, DeepCrossing
from minirain.rain import Rain

__all__ = [
    "FM",
    "DeepCrossing",
    "Rain",
    "Tensor",
    "concatenate",
    "gradcheck",
    "nn",
    "no_grad",
    "operation",
    "optim",
]
