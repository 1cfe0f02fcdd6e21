"""Take every sub-model through a stretch of steps: in turn, in threads, or on a cluster."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from minirain import nn
from minirain.autograd import Tensor
from minirain.backend import Array, to_device
from minirain.backend.cores import one_blas_thread, spread
from minirain.data.dataset import Dataset
from minirain.training import schedule
from minirain.training.checks import checked_dataset
from minirain.training.evaluation import predict, rmse
from minirain.training.replay import Replayer
from minirain.training.sub_model import SubModel


class Trainer:
    """`rain` is the Rain whose settings apply."""

    def __init__(self, rain: Any, train: Any, validation: Any, batch_size: int | None) -> None:
        if rain.unit not in ("epochs", "steps"):
            raise ValueError(f'unit must be "epochs" or "steps", not {rain.unit!r}.')
        self.rain, self.data = rain, checked_dataset(train, "training").to(rain.device)
        self.bounds = schedule.batch_bounds(len(self.data), batch_size)
        self.batch_sizes = np.diff(self.bounds)
        self.steps = len(self.batch_sizes)
        self.interval = None
        if rain.interval and rain.n_models > 1:
            self.interval = rain.interval * (self.steps if rain.unit == "epochs" else 1)
        self.validate = None
        if validation is not None:
            held_out = checked_dataset(validation, "validation").to(rain.device)
            self.validate = partial(_score, held_out, rain.metric or self._default_metric())
        self.replayer = Replayer(rain.loss, self.data, rain.replay)
        self.orders: list[Array] = []

    def _default_metric(self) -> Callable[..., Any]:
        if self.rain.loss is not nn.mse_loss:  # the RMSE of logits, say, would mean nothing
            return partial(_loss_as_metric, self.rain.loss)
        labels = self.data.labels
        return partial(rmse, label_range=(float(labels.min()), float(labels.max())))

    def stretches(self, epoch: int) -> Iterator[schedule.Stretch]:
        rain = self.rain
        self.orders = [
            to_device(schedule.row_order(len(self.data), rain.seed, epoch, variant), rain.device)
            for variant in range(1 if rain.same_batches else rain.n_models)
        ] * (rain.n_models if rain.same_batches else 1)
        return schedule.stretches(epoch, self.steps, self.interval)

    def train(self, sub_models: list[SubModel], stretch: schedule.Stretch) -> None:
        rain, steps = self.rain, stretch.steps
        if self.replayer.accepts(sub_models):
            steps = self.replayer.train(sub_models, self.orders, self.bounds, steps)
        validate = self.validate if stretch.ends_epoch else None
        # The number of BLAS threads changes the rounding, so it mustn't depend on the backend.
        limit_blas = len(sub_models) > 1 or rain.n_jobs == 1
        shared = (rain.loss, self.data, self.bounds, steps, validate, limit_blas)
        tasks = [(sub, order, *shared) for sub, order in zip(sub_models, self.orders, strict=True)]
        n_jobs = rain.n_jobs if rain.device == "cpu" and len(tasks) > 1 else 1
        with one_blas_thread(limit_blas):
            sub_models[:] = spread(_train, tasks, n_jobs, self._threads_pay(sub_models[0], steps))

        window = min(self.interval or self.steps, self.steps, stretch.steps_done)
        recent = np.arange(stretch.steps.stop - window, stretch.steps.stop)  # wraps into the last
        for sub in sub_models:  # epoch, whose losses are still in step_losses
            sub.loss = float(np.average(sub.step_losses[recent], weights=self.batch_sizes[recent]))

    def _threads_pay(self, sub_model: SubModel, steps: range) -> bool:
        """Threads take turns at Python's own work, so they gain only when the arrays are large."""
        widths = sum(p.size for p in sub_model.model.parameters())
        work = widths * int(self.batch_sizes[0])
        return work >= 2**26 and work * len(steps) >= 2**30


def _train(task: tuple[Any, ...]) -> SubModel:
    """One plain tuple in and the sub-model out: a cluster can then redo a lost worker's task."""
    sub, order, loss_function, data, bounds, steps, validate, limit_blas = task
    with one_blas_thread(limit_blas), np.errstate(all="ignore"):  # divergence is reported later
        losses = [sub.step(loss_function, data, order[bounds[j] : bounds[j + 1]]) for j in steps]
        if losses:
            sub.step_losses[steps.start : steps.stop] = to_device(np.stack(losses), "cpu")
        sub.score = validate(sub.model) if validate else None
    return sub


def _score(data: Dataset, metric: Callable[..., Any], model: nn.Module) -> float:
    predictions = predict(model, *data.inputs)
    if not np.isfinite(predictions).all():
        return math.nan
    return float(metric(predictions, to_device(data.labels, "cpu")))


def _loss_as_metric(loss: Callable[..., Any], predictions: np.ndarray, labels: np.ndarray) -> Any:
    return loss(Tensor(predictions), labels)
