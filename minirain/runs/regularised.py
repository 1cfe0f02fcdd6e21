"""Two things that `train` adds to an optimizer, so that FM doesn't fit a small table's noise."""

from collections.abc import Iterator
from contextlib import contextmanager

from minirain import optim
from minirain.autograd import Tensor


class Regularised(optim.Combined):
    """Weight decay on the factors, and a moving average of the weights (Polyak and Juditsky, 1992).

    Both act once an epoch, so a step still visits only the rows that its batch looks up.
    """

    def __init__(
        self, optimizer: optim.Optimizer, factors: Tensor, weight_decay: float, averaging: float
    ) -> None:
        super().__init__(optimizer)
        self.factors, self.weight_decay, self.averaging = factors, weight_decay, averaging
        self.state = [p.data.copy() for p in self.params]  # the means
        self.share_of_means = 0.0  # the random start is no part of the average

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        trained = [p.data for p in self.params]
        try:
            for p, mean in zip(self.params, self.state, strict=True):
                p.data = p.data + self.share_of_means * (mean - p.data)
            yield
        finally:
            for p, theta in zip(self.params, trained, strict=True):
                p.data = theta

    def end_epoch(self) -> None:
        with self.evaluating():
            for p, mean in zip(self.params, self.state, strict=True):
                mean[...] = p.data
        self.share_of_means = self.averaging
        self.factors.data *= 1 - self.weight_decay
