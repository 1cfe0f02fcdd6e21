"""On a GPU, record one step of each sub-model and replay it, each on a stream of its own.

A graph repeats kernels, not Python, so it freezes every number and branch. It is therefore
recorded afresh for each stretch, which picks up a gather or a new learning rate, and within a
stretch the two things that change, the batch and the step count, live on the device.
"""

from collections.abc import Callable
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
KNOWN_SAFE = {
    *(FM, DeepCrossing, ResidualUnit),
    *(nn.BatchNorm, nn.Dropout, nn.Embedding, nn.Linear, nn.ReLU, nn.Sequential),
    *optim.OPTIMIZERS.values(),
}
MIN_STEPS = 4  # recording costs about two steps


def is_known_safe(sub_model: SubModel) -> bool:
    parts = [*sub_model.model.modules(), sub_model.optimizer]
    return all(
        type(part) in KNOWN_SAFE
        and (cuda_graphs.can_capture_products or type(part) is not nn.Linear)
        and not any(callable(x) and not isinstance(x, nn.Module) for x in vars(part).values())
        and not (
            type(part) is nn.Sequential and not all(type(x) in KNOWN_SAFE for x in part.layers)
        )
        for part in parts
    )


class Replayer:
    def __init__(self, loss: Callable[..., Any], data: Dataset, wanted: bool | None) -> None:
        self.loss, self.data, self.wanted = loss, data, wanted
        self.lanes: list[cuda_graphs.Lane] = []

    def accepts(self, sub_models: list[SubModel]) -> bool:
        if not on_gpu(self.data.labels):
            return False
        if self.wanted is not None:
            return self.wanted
        return self.loss is nn.mse_loss and all(map(is_known_safe, sub_models))

    def train(
        self, sub_models: list[SubModel], orders: list[Array], bounds: np.ndarray, steps: range
    ) -> range:
        """Replay the steps whose batch has the usual size, and return those that are left."""
        xp, size = array_module(self.data.labels), int(bounds[1])
        n_steps = len(steps) - int(bounds[steps.stop] - bounds[steps.stop - 1] != size)
        if n_steps < MIN_STEPS:
            return steps
        if not self.lanes:
            self.lanes = [cuda_graphs.Lane() for _ in sub_models]
            # A graph can't stop to check ids, so try the extremes of each column now.
            extremes = [xp.stack([x.min(axis=0), x.max(axis=0)]) for x in self.data.inputs]
            predict(sub_models[0].model, *extremes)

        rows = slice(bounds[steps.start], bounds[steps.start + n_steps])
        counts = [sub.optimizer.t for sub in sub_models]
        losses = xp.zeros((len(sub_models), n_steps))
        try:
            replays = [
                self._record(sub, lane, order[rows].reshape(n_steps, size), own_losses)
                for sub, lane, order, own_losses in zip(
                    sub_models, self.lanes, orders, losses, strict=True
                )
            ]
            xp.cuda.Device().synchronize()
            for _ in range(n_steps - 1):
                for lane, (graph, _step) in zip(self.lanes, replays, strict=True):
                    graph.launch(lane.stream)
        finally:
            xp.cuda.Device().synchronize()
            for sub, t in zip(sub_models, counts, strict=True):
                sub.optimizer.t = t + n_steps
        for sub, own_losses in zip(sub_models, losses.get(), strict=True):
            sub.step_losses[steps.start : steps.start + n_steps] = own_losses
        return steps[n_steps:]

    def _record(
        self, sub: SubModel, lane: cuda_graphs.Lane, batches: Array, losses: Array
    ) -> tuple[Any, Callable[[], None]]:
        """Take the first step. Return the next one's graph, and `step`, which owns its arrays."""
        xp = array_module(batches)
        position = xp.zeros(1, np.int64)
        sub.optimizer.t = xp.array(float(sub.optimizer.t))

        def step() -> None:
            loss = sub.step(self.loss, self.data, batches.take(position, axis=0)[0])
            xp.add.at(losses, position, loss.astype(losses.dtype))
            xp.add(position, 1, out=position)

        step()
        return lane.capture(step), step
