"""Take every sub-model through a stretch of steps: in turn, in threads, or on a cluster."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from minirain import nn
from minirain.autograd import Tensor
from minirain.backend import Array, cores, to_device
from minirain.data.dataset import Dataset
from minirain.training import schedule
from minirain.training.checks import checked_dataset
from minirain.training.evaluation import predict, rmse
from minirain.training.replay import Replayer
from minirain.training.sub_model import SubModel

TIMED_STEPS = 3  # taken in one thread, to see whether more would pay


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
        self.step_seconds: list[float] = []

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
        n_jobs = rain.n_jobs if rain.device == "cpu" and len(sub_models) > 1 else 1
        if n_jobs is None and not cores.has_backend():
            while steps and len(self.step_seconds) < TIMED_STEPS:
                start = time.perf_counter()
                self._take_steps(sub_models, steps[:1], None, n_jobs=1)
                self.step_seconds.append((time.perf_counter() - start) / len(sub_models))
                steps = steps[1:]
            n_jobs = cores.threads_for(len(sub_models), len(steps), min(self.step_seconds))
        self._take_steps(sub_models, steps, self.validate if stretch.ends_epoch else None, n_jobs)

        # These positions may wrap into the last epoch, whose losses are still in step_losses.
        window = min(self.interval or self.steps, self.steps, stretch.steps_done)
        recent = np.arange(stretch.steps.stop - window, stretch.steps.stop)
        for sub in sub_models:
            sub.loss = float(np.average(sub.step_losses[recent], weights=self.batch_sizes[recent]))

    def _take_steps(
        self, sub_models: list[SubModel], steps: range, validate: Any, n_jobs: int | None
    ) -> None:
        # The number of BLAS threads changes the rounding, so it mustn't depend on the backend.
        limit_blas = len(sub_models) > 1 or self.rain.n_jobs == 1
        shared = (self.rain.loss, self.data, self.bounds, steps, validate, limit_blas)
        tasks = [(sub, order, *shared) for sub, order in zip(sub_models, self.orders, strict=True)]
        with cores.one_blas_thread(limit_blas):
            sub_models[:] = cores.spread(_train, tasks, n_jobs)


def _train(task: tuple[Any, ...]) -> SubModel:
    """One plain tuple in and the sub-model out: a cluster can then redo a lost worker's task."""
    sub, order, loss_function, data, bounds, steps, validate, limit_blas = task
    with cores.one_blas_thread(limit_blas), np.errstate(all="ignore"):  # Run reports divergence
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
