"""Reverse-mode automatic differentiation."""

from minirain.autograd.gradcheck import gradcheck
from minirain.autograd.graph import no_grad
from minirain.autograd.tensor import Tensor, concatenate, operation

__all__ = ["Tensor", "concatenate", "gradcheck", "no_grad", "operation"]
