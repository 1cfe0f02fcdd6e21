"""What happened in a run, epoch by epoch."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple


class Gather(NamedTuple):
    epoch: float  # epochs done by then: a fraction if the gather fell inside one
    step: int
    winner: int


@dataclass
class History:
    """`losses[e][i]` is sub-model i's mean training loss in epoch e + 1, with dropout on.

    `scores[e][i]` is its validation metric at the end of that epoch, before any gather.
    """

    losses: list[list[float]] = field(default_factory=list)
    scores: list[list[float]] = field(default_factory=list)
    gathers: list[Gather] = field(default_factory=list)

    @property
    def train_loss(self) -> list[float]:
        """The paper's curve: the lowest of the sub-models' losses in each epoch."""
        return [_lowest(row) for row in self.losses]

    @property
    def validation(self) -> list[float]:
        """The lowest of the sub-models' scores in each epoch; empty with no validation data."""
        return [_lowest(row) for row in self.scores]


def _lowest(values: list[float]) -> float:
    return min(filter(math.isfinite, values), default=math.nan)
