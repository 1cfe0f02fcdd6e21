"""A method, and one trial of it: one run, at one rate, with one seed."""

import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from minirain.data import Dataset
from minirain.experiments.results import Result
from minirain.nn import Module
from minirain.rain import Rain
from minirain.training import Diverged, Run, schedule
from minirain.training.checks import require_counts
from minirain.training.scoring import score


@dataclass(frozen=True)
class Method:
    """A way to train, with all but its learning rate fixed. docs/compare.md has examples."""

    model: Callable[..., Module]  # called as model(seed=...)
    optimizer: Callable[..., Any]  # called as optimizer(parameters, lr)
    rates: Sequence[float] = (0.003, 0.01, 0.03)  # the first to try; a single rate is not tuned
    schedule: Callable[[float, int], Any] | None = None  # schedule(lr, steps), as optim.cosine
    n_models: int = 1
    rain: Mapping[str, Any] = field(default_factory=dict)  # further settings of Rain
    epochs: int | None = None  # by default, as many as the comparison's work pays for
    on_epoch: Callable[[Run], Any] | None = None

    def __post_init__(self) -> None:
        require_counts(n_models=self.n_models, epochs=self.epochs)
        if isinstance(self.model, Module):
            raise TypeError("model must build a new model: give a function of `seed`, or a class.")
        if np.ndim(self.rates) != 1 or not _are_positive(self.rates):
            raise ValueError(f"rates must be a list of numbers above 0, not {self.rates}.")
        if self.n_models == 1 and self.rain.keys() & {"rule", "interval", "split_rows"}:
            raise ValueError("One model never gathers. Give this method n_models of 2 or more.")
        if shared := self.rain.keys() & {"n_models", "metric", "seed", "device", "n_jobs"}:
            raise ValueError(f"Give {min(shared)} to Method or to compare, and not in `rain`.")

    @property
    def work_per_epoch(self) -> int:
        """Work is counted in passes over the training rows, by all sub-models together."""
        return 1 if self.rain.get("split_rows") else self.n_models


def _are_positive(rates: Sequence[float]) -> bool:
    return len(rates) > 0 and all(0 < lr < math.inf for lr in rates)


@dataclass(frozen=True)
class Task:
    """What all the methods of a comparison share."""

    train: Dataset
    validation: Dataset
    test: Dataset | None
    batch_size: int | None
    loss: Callable[..., Any]
    metric: Callable[..., Any]
    device: str


@dataclass(frozen=True)
class Trial:
    task: Task
    method: Method
    lr: float
    epochs: int
    seed: int = 0
    timed: bool = False  # whether it has all the cores to itself, or one of them

    def _fit(self, epochs: int, on_epoch: Callable[[Run], Any]) -> Run:
        task, method = self.task, self.method
        rows = len(task.train) * method.work_per_epoch // method.n_models
        steps = self.epochs * (len(schedule.batch_bounds(rows, task.batch_size)) - 1)

        def make(seed: int) -> tuple[Module, Any]:
            model = method.model(seed=seed)
            lr = method.schedule(self.lr, steps) if method.schedule else self.lr
            return model, method.optimizer(model.parameters(), lr)

        def after_epoch(run: Run) -> None:
            if method.on_epoch:
                method.on_epoch(run)
            on_epoch(run)

        settings = {"loss": task.loss, "metric": task.metric, "device": task.device, **method.rain}
        n_jobs = None if self.timed else 1
        rain = Rain(make, method.n_models, seed=self.seed, n_jobs=n_jobs, **settings)
        with warnings.catch_warnings():  # the result says so, and some rates are meant to
            warnings.filterwarnings("ignore", "Training diverged|The training loss ended")
            return rain.fit(
                task.train, task.validation, epochs, task.batch_size, on_epoch=after_epoch
            )

    def result(self) -> Result:
        """Train, and keep plain numbers. Diverging is a result, not an error."""
        settings = {"lr": self.lr, "epochs": self.epochs, "seed": self.seed, "timed": self.timed}
        task, ends = self.task, []
        try:
            if self.timed:  # or else the first method would pay for importing and compiling
                self._fit(1, lambda run: None)
            start = time.perf_counter()
            run = self._fit(self.epochs, lambda run: ends.append(time.perf_counter() - start))
        except Diverged:
            return Result(settings)
        history, losses = run.history, run.history.train_loss
        if self.method.rain.get("split_rows"):  # the lowest would be the easiest share's
            losses = [sum(shares) / len(shares) for shares in history.losses]
        test = score(task.test, task.metric, None, run.model) if task.test else math.nan
        best = run.best_epoch, run.best_score, test
        return Result(settings, run.diverged, losses, history, *best, ends)
