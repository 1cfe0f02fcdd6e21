"""The paper's five optimizers, one to a file."""

from minirain.optim.adagrad import AdaGrad
from minirain.optim.adam import Adam
from minirain.optim.base import Optimizer
from minirain.optim.rmsprop import RMSprop
from minirain.optim.sgd import SGD
from minirain.optim.sgdm import SGDM

OPTIMIZERS: dict[str, type[Optimizer]] = {
    optimizer.__name__.lower(): optimizer for optimizer in (SGD, SGDM, AdaGrad, RMSprop, Adam)
}

__all__ = ["OPTIMIZERS", "SGD", "SGDM", "AdaGrad", "Adam", "Optimizer", "RMSprop"]
