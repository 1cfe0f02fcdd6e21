"""What `Rain.fit` leaves to a helper: the batches, the stretches between gathers, and resuming."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from minirain import nn
from minirain.backend import Array
from minirain.compiler import compiled
from minirain.compiler.policy import is_own
from minirain.training import checkpoint, cores, effort, schedule, stepping, workers
from minirain.training.checks import (
    checked_dataset,
    fingerprint,
    require_counts,
    require_repeatable,
)
from minirain.training.run import RUINED, Run
from minirain.training.scoring import default_metric, score
from minirain.training.shapes import loss_with_matching_shapes
from minirain.training.state import NOTHING, capture, restore
from minirain.training.sub_model import SubModel, make_sub_models, mean_of

PAPERS_INTERVAL = 5
# Between gathers. With fewer, an optimizer's momentum of 0.9 and the rule's swing each other up.
FEWEST_STEPS = Fraction(24)


class Trainer:
    """`rain` is the Rain whose settings apply."""

    def __init__(self, rain: Any, train: Any, validation: Any, batch_size: int | None) -> None:
        require_counts(n_models=rain.n_models)
        if rain.unit not in ("epochs", "steps"):
            raise ValueError(f'unit must be "epochs" or "steps", not {rain.unit!r}.')
        if not callable(rain.rule):
            raise TypeError(f"rule must be a function, such as move_past_mean, not {rain.rule!r}.")
        self.rain, self.loss = rain, rain.loss
        self.data = checked_dataset(train, "training").to(rain.device)
        self.n_shares = rain.n_models if rain.split_rows else 1
        if len(self.data) < self.n_shares:
            raise ValueError(f"{self.n_shares} sub-models can't split {len(self.data)} rows.")
        self.bounds = schedule.batch_bounds(len(self.data) // self.n_shares, batch_size)
        self.batch_sizes = np.diff(self.bounds)
        self.steps = len(self.batch_sizes)
        self.interval = self._steps_between_gathers()
        self.held_out, self.validate = None, None
        if validation is not None:
            held_out = self.held_out = checked_dataset(validation, "validation").to(rain.device)
            metric = rain.metric or default_metric(rain.loss)
            self.validate = partial(score, held_out, metric, rain.replay)
        self.mean: Any = NOTHING
        self.batches: list[list[Array]] = []  # each sub-model's, in this epoch

    def _steps_between_gathers(self) -> Fraction | None:
        rain = self.rain
        if rain.interval == "auto" and rain.split_rows:
            # Momentum N/(N + 1) lags by N gathers. Keep that to half an epoch.
            steps = max(Fraction(self.steps, 2 * rain.n_models), FEWEST_STEPS)
        else:
            interval = PAPERS_INTERVAL if rain.interval == "auto" else rain.interval
            require_counts(interval=interval)
            steps = Fraction(interval or 0) * (self.steps if rain.unit == "epochs" else 1)
        return steps if steps and rain.n_models > 1 else None

    def begin(self, resume: Mapping[str, Any] | None) -> Run:
        rain = self.rain
        subs = self.sub_models = make_sub_models(
            rain.make, rain.n_models, rain.seed, rain.device, self.steps
        )
        if self.held_out is not None and not is_own(subs[0].model):
            require_repeatable(subs[0].model, self.held_out)
        if not is_own(rain.loss):
            self.loss = loss_with_matching_shapes(rain.loss, subs[0].model, self.data)
        if self.n_shares > 1:  # they are to be one model's N workers
            for sub in subs:
                sub.copy_from(subs[0])
                sub.share = 1 / self.n_shares
        facts = {
            "training data": fingerprint(self.data),
            "validation data": self.held_out and fingerprint(self.held_out),
            "batches": [int(self.batch_sizes[0]), bool(rain.same_batches), int(rain.seed)],
            "intervals": self.interval and float(self.interval),
        }
        run = Run(subs, facts)
        if resume is not None:
            with cores.one_blas_thread():
                checkpoint.load(run, resume, self.validate)
        return run

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: Any) -> None:
        stepping.forget(self.sub_models)

    def epoch_losses(self, sub_models: list[SubModel]) -> list[float]:
        return [float(np.average(sub.step_losses, weights=self.batch_sizes)) for sub in sub_models]

    def stretches(self, epoch: int) -> Iterator[schedule.Stretch]:
        rain = self.rain
        order = partial(schedule.row_order, len(self.data), rain.seed, epoch)
        if rain.split_rows:  # a row that is left over joins a share's last batch
            orders = np.array_split(order(), rain.n_models)
        elif rain.same_batches:
            orders = [order()] * rain.n_models
        else:
            orders = [order(variant) for variant in range(rain.n_models)]
        cuts = list(pairwise([*self.bounds[:-1].tolist(), None]))
        self.batches = [[rows[start:end] for start, end in cuts] for rows in orders]
        return schedule.stretches(epoch, self.steps, self.interval)

    def train(self, train_step: Any, sub_models: list[SubModel], stretch: schedule.Stretch) -> None:
        """Call `train_step` for each sub-model and each of its batches in the stretch."""
        steps = stretch.steps
        for sub in sub_models:
            sub.is_compiled = self._compiles(sub)
        validate = self.validate if stretch.ends_epoch and self.n_shares == 1 else None
        job = workers.Job(train_step, self.loss, steps, validate)
        sub_models[:] = workers.run_all(job, sub_models, self.data, self.batches, self.rain.n_jobs)

        # These positions may wrap into the last epoch, whose losses are still in step_losses.
        window = min(int(self.interval or self.steps), self.steps, stretch.steps_done)
        recent = np.arange(stretch.steps.stop - window, stretch.steps.stop)
        for sub in sub_models:
            sub.loss = float(np.average(sub.step_losses[recent], weights=self.batch_sizes[recent]))
            if sub.loss_limit == math.inf:
                untrained = np.nanmax([abs(sub.step_losses[steps.start]), self._label_scale(), 1])
                sub.loss_limit = RUINED * float(untrained)

    def candidates(self, sub_models: list[SubModel]) -> list[SubModel]:
        """The models that an epoch may keep. Sub-models that split the rows offer their mean."""
        survivors = [sub for sub in sub_models if sub.is_finite()] if self.n_shares > 1 else []
        if not survivors:
            return sub_models
        with ExitStack() as stack:
            for sub in survivors:
                stack.enter_context(sub.evaluating())
            models = [capture(sub.model) for sub in survivors]
            self.mean = restore(self.mean, models[0])
            self.mean = restore(self.mean, mean_of(capture(self.mean), models))
        with cores.one_blas_thread(), np.errstate(all="ignore"):
            validation = self.validate(self.mean) if self.validate else None
        loss = float(np.mean(self.epoch_losses(survivors)))
        return [SubModel(self.mean, None, survivors[0].step_losses, loss, validation)]

    def _label_scale(self) -> float:
        """What predicting 0 would cost. The first batch alone may be one easy row."""
        labels = self.data.labels.astype(np.float64)
        return float((labels**2).mean()) if self.rain.loss is nn.mse_loss else 0

    def _compiles(self, sub: SubModel) -> bool:
        if self.rain.replay is not None:
            return self.rain.replay and compiled.cpu_engine_name() != "off"
        if not effort.pays_to_compile(sub.model, self.data, int(self.batch_sizes[0]), self.steps):
            return False
        arrays = [*self.data.arrays, *sub.parameters]
        return effort.can_compile_unasked(arrays, sub.model, sub.optimizer, self.rain.loss)
