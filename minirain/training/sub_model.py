"""One of Rain's sub-models: a model, its optimizer, and how it has done lately."""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from minirain import nn
from minirain.backend import Array
from minirain.data.dataset import Dataset
from minirain.training.checks import check_made
from minirain.training.evaluation import as_input


@dataclass(eq=False)
class SubModel:
    model: nn.Module
    optimizer: Any
    step_losses: np.ndarray  # the latest loss at each step of an epoch
    loss: float = math.nan  # the mean over the last epoch's worth of steps, or the last interval
    score: float | None = None  # on validation, at the end of the last epoch
    notes: dict[str, Array] = field(default_factory=dict)  # a gathering rule's; saved with the run

    def __post_init__(self) -> None:
        self.parameters = self.model.parameters()

    def step(self, loss_function: Callable[..., Any], data: Dataset, rows: Array) -> Array:
        """Train on one batch, and return its loss."""
        *inputs, labels = (array.take(rows, axis=0) for array in data.arrays)
        loss = loss_function(self.model(*map(as_input, inputs)), labels)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        for p in self.parameters:  # also those that the optimizer leaves out
            p.grad = None
        return loss.data.reshape(())

    def copy_from(self, other: SubModel) -> None:
        """Take over the other's parameters and optimizer state, but not its dropout generator."""
        self.model.load_state_dict(other.model.state_dict())
        # Copied again, in case a user's own optimizer keeps the arrays that it is given.
        self.optimizer.load_state_dict(deepcopy(other.optimizer.state_dict()))

    def is_finite(self) -> bool:
        """The last step can ruin the parameters before any loss shows it, so look at both."""
        return (
            math.isfinite(self.loss)
            and math.isfinite(self.score or 0)
            and all(math.isfinite(p.data.sum()) for p in self.parameters)
        )


def leader(
    sub_models: list[SubModel], key: Callable[[SubModel], Any] = lambda sub_model: sub_model.loss
) -> int:
    """The index of the sub-model with the lowest `key`, among those that haven't diverged."""
    for i in np.argsort([key(sub_model) for sub_model in sub_models], kind="stable"):
        if sub_models[i].is_finite():
            return int(i)
    raise ValueError("Every sub-model has diverged.")


def make_sub_models(
    make: Callable[[int], Any], n_models: int, seed: int, device: str, steps_per_epoch: int
) -> list[SubModel]:
    """Sub-model i is the same whatever `n_models` is, and is unrelated to another seed's."""
    made = []
    for own_seed in np.random.SeedSequence(seed).generate_state(n_models).tolist():
        with nn.seeded(own_seed ^ 1):  # for layers that `make` gives no seed
            made.append(make(own_seed))
    check_made(made)
    for model, optimizer in made:
        model.to(device)
        if not model.training:  # otherwise a layer that `make` froze stays so
            model.train()
        optimizer.zero_grad()
        if hasattr(optimizer, "to"):
            optimizer.to(device)
    return [SubModel(model, optimizer, np.zeros(steps_per_epoch)) for model, optimizer in made]
