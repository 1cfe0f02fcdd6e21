"""Train a model at several learning rates: optimizers compare fairly only at their own best."""

import math
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from minirain.data.dataset import Splits
from minirain.nn import Module
from minirain.optim import Optimizer
from minirain.plotting import tidy
from minirain.rain import Rain
from minirain.teach.descent import build
from minirain.teach.display import Picture, legend, styles
from minirain.training import Diverged, Run


@dataclass(repr=False)
class Sweep:
    """`scores[lr]` is the best validation RMSE, or NaN if training diverged. `run` is at `lr`."""

    name: str
    data_name: str
    scores: dict[float, float]
    lr: float
    run: Run

    def __repr__(self) -> str:
        return f"{self.name}, η = {self.lr:g}: {self.run.best_score:.3f}"


def sweep(
    model: Callable[..., Module],
    optimizer: type[Optimizer],
    rates: Iterable[float],
    data: Splits,
    epochs: int = 10,
    batch_size: int | None = 256,
    **settings: Any,
) -> Sweep:
    """Train `model(seed=...)` once at each rate, from the same start and on the same batches."""

    def make(lr: float, seed: int) -> tuple[Module, Optimizer]:
        built = model(seed=seed)
        return built, build(optimizer, built.parameters(), lr, **settings)

    rates, runs = sorted(rates), {}
    for lr in rates:
        with warnings.catch_warnings(), suppress(Diverged):
            warnings.filterwarnings("ignore", "Training diverged")  # expected of the higher rates
            plain = Rain(partial(make, lr), n_models=1)
            run = plain.fit(data.train, data.validation, epochs, batch_size)
            if not run.diverged:
                runs[lr] = run
    if not runs:
        raise ValueError(f"{optimizer.__name__} converges at none of the rates {rates}.")
    scores = {lr: runs[lr].best_score if lr in runs else math.nan for lr in rates}
    best = min(runs, key=scores.__getitem__)
    if len(rates) > 1 and best in (rates[0], rates[-1]):
        warnings.warn(f"The best rate, {best}, is at the edge: try beyond it.", stacklevel=2)
    return Sweep(optimizer.__name__, data.name, scores, best, runs[best])


def plot_sweeps(*sweeps: Sweep) -> Picture:
    """The score at each rate, with a cross for divergence; then the course of each best run."""
    if len({one.data_name for one in sweeps}) != 1:
        raise ValueError("Give one or more sweeps, all of the same data.")
    figure = Picture(10, 3.9)
    by_rate, training, validation = figure.subplots(1, 3)
    labels, upper_edge = list(map(str, sweeps)), by_rate.get_xaxis_transform()
    for one, style in zip(sweeps, styles(labels), strict=True):
        by_rate.semilogx(list(one.scores), list(one.scores.values()), marker="o", **style)
        for lr in (lr for lr, score in one.scores.items() if math.isnan(score)):
            by_rate.plot(lr, 0.97, "X", color=style["color"], transform=upper_edge)
        epochs = range(1, one.run.epoch + 1)
        training.plot(epochs, one.run.history.train_loss, **style)
        validation.plot(epochs, one.run.history.validation, **style)
    by_rate.margins(y=0.12)  # room for the crosses
    tidy(by_rate, "learning rate η", "best validation RMSE", f"{sweeps[0].data_name} data")
    tidy(training, "epoch", "training loss", "at the best rate")
    tidy(validation, "epoch", "validation RMSE", "at the best rate")
    for axes in (training, validation):
        axes.locator_params(axis="x", integer=True, nbins=5)
    legend(figure, training.lines, labels)
    return figure
