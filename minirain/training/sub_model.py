"""One of Rain's sub-models: a model, its optimizer, and how it has done lately."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from minirain import nn
from minirain.backend import Array
from minirain.training.checks import check_made
from minirain.training.state import Part, capture, restore


@dataclass(eq=False)
class SubModel:
    model: nn.Module
    optimizer: Any
    step_losses: np.ndarray  # the latest loss at each step of an epoch
    loss: float = math.nan  # the mean over the last epoch's worth of steps, or the last interval
    score: float | None = None  # on validation, at the end of the last epoch
    notes: dict[str, Array] = field(default_factory=dict)  # a gathering rule's; saved with the run
    is_compiled: bool = False  # whether its latest steps were
    loss_limit: float = math.inf  # a loss beyond this has diverged
    share: float = 1  # of each epoch's rows

    def __post_init__(self) -> None:
        arrays = self.model.live_state().items()
        self._checked = {name for name, x in arrays if _is_finite(x)}  # a mask may hold −∞

    @property
    def parameters(self) -> list[Any]:
        return self.model.parameters()

    def state(self) -> Part:
        return capture({"model": self.model, "optimizer": self.optimizer})

    def set_state(self, state: Part, generators: bool = True) -> None:
        own = restore({"model": self.model, "optimizer": self.optimizer}, state, generators)
        self.model, self.optimizer = own["model"], own["optimizer"]

    def copy_from(self, other: SubModel) -> None:
        """Take over the other's model and optimizer state, but not its random generators."""
        self.set_state(other.state(), generators=False)

    def set_to_mean(self, sources: list[SubModel]) -> None:
        """Average the arrays of floats. Numbers, such as the learning rate, stay as they are."""
        self.set_state(mean_of(self.state(), [source.state() for source in sources]))

    def evaluating(self) -> AbstractContextManager[Any]:
        """A block in which the model has the weights that its optimizer wants scored and kept."""
        return getattr(self.optimizer, "evaluating", nullcontext)()

    def is_finite(self) -> bool:
        """The last step can ruin the model before any loss shows it, so look at both."""
        if not (abs(self.loss) < self.loss_limit and math.isfinite(self.score or 0)):
            return False
        arrays = self.model.live_state()
        return all(_is_finite(arrays[name]) for name in self._checked & arrays.keys())


def mean_of(target: Part, sources: list[Part]) -> Part:
    """A state to `restore`, like `target` but with the sources' mean in each array of floats.

    The target's own arrays are averaged in place: a new one of a table's size costs more than the
    sum. Any other may be someone else's too.
    """
    states, is_changed = [source.arrays() for source in sources], False
    for part in target.all():
        if part.kind != "array" or part.view or part.value.dtype.kind != "f":
            continue
        terms: list[Any] = [state.get(part.path) for state in states]
        are_alike = all(x is not None and x.shape == part.value.shape for x in terms)
        if not are_alike or all(x is part.value for x in terms):
            continue
        if not part.is_own or part.value.base is not None:
            if all((x == part.value).all() for x in terms):
                continue
            part.value, is_changed = part.value.copy(), True
        others = [x for x in terms if x is not part.value]
        if len(others) == len(terms):  # the target is not among the sources
            part.value[...] = others.pop()
        for other in others:
            part.value += other
        part.value /= len(terms)
    for part in target.all():
        part.is_original = not is_changed
    return target


def _is_finite(array: Array) -> bool:
    if array.dtype.kind != "f" or not array.size:
        return True
    flat = array.reshape(-1)
    with np.errstate(all="ignore"):  # one fast pass, and a slow one only if that overflows
        return math.isfinite(flat @ flat) or bool(np.isfinite(flat).all())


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
        model.zero_grad()
        if hasattr(optimizer, "to"):
            optimizer.to(device)
    sub_models = [SubModel(pair[0], pair[1], np.zeros(steps_per_epoch)) for pair in made]
    for sub in sub_models:
        sub.state()  # what can't be carried is refused now
    return sub_models
