"""On a GPU, record one step of each sub-model and replay it, each on a stream of its own.

A graph repeats kernels, not Python, so it freezes every number and branch. It is therefore
recorded afresh for each stretch, which picks up a gather or a new learning rate, and within a
stretch the two things that change, the batch and the step count, live on the device.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from minirain import nn, optim
from minirain.backend import Array, array_module, cuda_graphs, on_gpu
from minirain.data.dataset import Dataset
from minirain.models import FM, DeepCrossing
from minirain.models.deep_crossing import ResidualUnit
from minirain.training.evaluation import predict
from minirain.training.sub_model import SubModel

# Exactly these classes: a subclass may do anything from one step to the next.
SAFE = {FM, nn.Dropout, nn.Embedding, nn.ReLU, nn.Sequential, *optim.OPTIMIZERS.values()}
SAFE_WITH_PRODUCTS = {DeepCrossing, ResidualUnit, nn.BatchNorm, nn.Linear, *SAFE}
MIN_STEPS = 4  # recording costs about two steps


def is_known_safe(sub_model: SubModel, loss: Callable[..., Any]) -> bool:
    """Whether a step runs none of the user's own code: no class, plain function or loss."""
    safe = SAFE_WITH_PRODUCTS if cuda_graphs.can_capture_products else SAFE
    model, optimizer = sub_model.model, sub_model.optimizer
    if loss is not nn.mse_loss or type(optimizer) not in safe:
        return False
    parts = [*model.find(callable).values(), *optimizer.find(callable).values()]
    return all(type(part) in safe for part in parts)


class Replayer:
    """`wanted` turns replay on or off. If it is None, only what is known to be safe is replayed."""

    def __init__(self, loss: Callable[..., Any], data: Dataset, wanted: bool | None) -> None:
        self.loss, self.data, self.wanted = loss, data, wanted
        self.ids_checked = False

    def accepts(self, sub_models: list[SubModel]) -> bool:
        if not on_gpu(self.data.labels):
            return False
        if self.wanted is not None:
            return self.wanted
        return all(is_known_safe(sub, self.loss) for sub in sub_models)

    def train(
        self, sub_models: list[SubModel], orders: list[Array], bounds: np.ndarray, steps: range
    ) -> range:
        """Replay the steps whose batch has the usual size, and return those that are left."""
        xp, size = array_module(self.data.labels), int(bounds[1])
        n_steps = len(steps) - int(bounds[steps.stop] - bounds[steps.stop - 1] != size)
        if n_steps < MIN_STEPS:
            return steps
        self._check_ids(sub_models)
        rows = slice(steps.start * size, (steps.start + n_steps) * size)
        losses = [xp.zeros(n_steps) for _ in sub_models]
        # These functions hold the arrays that the graphs use, so they are kept until the end.
        next_steps = [
            self._next_step(sub, order[rows].reshape(n_steps, size), own_losses)
            for sub, order, own_losses in zip(sub_models, orders, losses, strict=True)
        ]
        lanes = cuda_graphs.lanes(len(sub_models))
        with _counting_on_device(sub_models, xp):
            graphs = [lane.record(step) for lane, step in zip(lanes, next_steps, strict=True)]
            try:
                for _ in range(n_steps - 1):
                    for lane, graph in zip(lanes, graphs, strict=True):
                        graph.launch(lane.stream)
            finally:
                for lane in lanes:
                    lane.stream.synchronize()
        for sub, own_losses in zip(sub_models, losses, strict=True):
            sub.step_losses[steps.start : steps.start + n_steps] = own_losses.get()
        return steps[n_steps:]

    def _check_ids(self, sub_models: list[SubModel]) -> None:
        """A graph can't stop at a bad id, so try the extremes of each column beforehand."""
        if not self.ids_checked:
            xp = array_module(self.data.labels)
            extremes = [xp.stack([x.min(axis=0), x.max(axis=0)]) for x in self.data.inputs]
            for sub in sub_models:
                predict(sub.model, *extremes)
            self.ids_checked = True

    def _next_step(self, sub: SubModel, batches: Array, losses: Array) -> Callable[[], None]:
        """A function that trains on the next of `batches`, with the same kernels every time."""
        xp = array_module(batches)
        position = xp.zeros(1, np.int64)

        def step() -> None:
            loss = sub.step(self.loss, self.data, batches.take(position, axis=0)[0])
            xp.add.at(losses, position, loss.astype(losses.dtype))
            xp.add(position, 1, out=position)

        return step


@contextmanager
def _counting_on_device(sub_models: list[SubModel], xp: Any) -> Iterator[None]:
    """Make each optimizer's `t` an array, so that `t += 1` and `beta**t` are kernels too."""
    optimizers = [sub.optimizer for sub in sub_models if hasattr(sub.optimizer, "t")]
    for optimizer in optimizers:
        optimizer.t = xp.array(float(optimizer.t))
    try:
        yield
    finally:
        for optimizer in optimizers:
            optimizer.t = int(optimizer.t)
