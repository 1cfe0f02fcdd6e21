"""`compare`: tune each method's learning rate, and then train it with every seed."""

import math
import os
import warnings
from collections.abc import Callable, Hashable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from minirain import nn
from minirain.backend import device_module
from minirain.data import Splits
from minirain.experiments.comparison import Comparison, Outcome
from minirain.experiments.runner import Runner
from minirain.experiments.trials import Method, Task, Trial
from minirain.training.checks import checked_dataset, require_counts
from minirain.training.scoring import default_metric

MOST_WIDENINGS = 6
Sweep = dict[float, float]  # the best validation score at each rate, or infinity if it diverged


def compare(
    methods: Mapping[Any, Method],
    data: Any,
    work: int = 20,
    batch_size: int | None = 128,
    seeds: int = 3,
    *,
    loss: Callable[..., Any] = nn.mse_loss,
    metric: Callable[..., Any] | None = None,
    tolerance: float | None = None,
    tuning_work: int | None = None,
    timed: bool = False,
    folder: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    n_jobs: int = -1,
    progress: bool = False,
) -> Comparison:
    """Compare methods, each at its own best learning rate. The first one is the baseline.

    `data` is what `minirain.data.load` returns, or `(train, validation)`, or `(train, validation,
    test)`. Each method gets `work` passes over the training rows, so five sub-models that each
    take all the rows get a fifth of the epochs. Its rate is chosen by the first seed's validation
    score, on a grid that grows while the best rate is at its edge. docs/compare.md has the rest.
    """
    require_counts(work=work, batch_size=batch_size, seeds=seeds, tuning_work=tuning_work)
    device_module(device)
    given = methods.values() if isinstance(methods, Mapping) else []
    if not given or not all(isinstance(x, Method) for x in given):
        raise TypeError('Give the methods as a dict, such as {"Adam": Method(model, optim.Adam)}.')
    if not (tolerance is None or (isinstance(tolerance, Real) and tolerance >= 0)):
        raise ValueError(f"tolerance must be a number of 0 or more, not {tolerance!r}.")
    for name, method in methods.items():
        _require_new_models(name, method)
    task = Task(*_parts(data), batch_size, loss, metric or default_metric(loss), device)
    runner = Runner(Path(folder).expanduser() if folder else None, n_jobs, progress)
    epochs = {name: x.epochs or work // x.work_per_epoch for name, x in methods.items()}
    if short := [name for name in methods if epochs[name] == 0]:
        raise ValueError(f"A work of {work} doesn't pay for one epoch of {short[0]}. Raise it.")

    sweeps: dict[Hashable, Sweep] = {name: {} for name in methods}
    tuning_work = min(tuning_work or work, work)
    tuning_epochs = {name: max(n * tuning_work // work, 1) for name, n in epochs.items()}
    grids = {name: sorted(set(map(float, x.rates))) for name, x in methods.items()}
    untried = {name: grid for name, grid in grids.items() if len(grid) > 1}
    for _ in range(1 + MOST_WIDENINGS):
        trials = [
            (name, Trial(task, methods[name], lr, tuning_epochs[name]))
            for name, rates in untried.items()
            for lr in rates
        ]
        for (name, trial), result in zip(trials, runner.run(trials, "tuning"), strict=True):
            sweeps[name][trial.lr] = math.inf if result.diverged else result.validation
        untried = {name: more for name in untried if (more := _beyond_the_edges(sweeps[name]))}
    for name in untried:
        if (lr := _best(sweeps[name])) in (min(sweeps[name]), max(sweeps[name])):
            message = f"The best rate of {name}, {lr:g}, is still at the grid's edge."
            warnings.warn(f"{message} Give it rates further out.", stacklevel=2)

    rates = {name: _best(sweeps[name]) if sweeps[name] else grids[name][0] for name in methods}
    trials = [  # seed by seed, so that a slow spell of the machine hits every method
        (name, Trial(task, method, rates[name], epochs[name], seed, timed))
        for seed in range(seeds)
        for name, method in methods.items()
    ]
    results = runner.run(trials, "training")
    outcomes = {
        name: Outcome(method, rates[name], epochs[name], sweeps[name], results[i :: len(methods)])
        for i, (name, method) in enumerate(methods.items())
    }
    return Comparison(outcomes, tolerance)


def _parts(data: Any) -> tuple[Any, Any, Any]:
    parts = (data.train, data.validation, data.test) if isinstance(data, Splits) else data
    if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
        raise TypeError("The data must be (train, validation) or (train, validation, test).")
    train, validation, *test = map(checked_dataset, parts, ("training", "validation", "test"))
    return train, validation, test[0] if test else None


def _require_new_models(name: Hashable, method: Method) -> None:
    """Otherwise each run would start where the last one ended."""
    first, second = (
        [*x.parameters(), *(layer for layer in x.modules() if isinstance(layer, nn.BatchNorm))]
        for x in (method.model(seed=0), method.model(seed=0))
    )
    if {id(x) for x in first if getattr(x, "requires_grad", True)} & set(map(id, second)):
        raise ValueError(
            f"The models of {name} share layers, so one run would train them for the next. Build "
            "every layer anew at each call, and copy pretrained weights with load_state_dict."
        )


def _best(sweep: Sweep) -> float:
    """The middle one of those that tie; but the lowest, if all diverged."""
    lowest = min(sweep.values())
    ties = sorted(lr for lr in sweep if sweep[lr] == lowest)
    return ties[(len(ties) - 1) // 2 if lowest < math.inf else 0]


def _beyond_the_edges(sweep: Sweep) -> list[float]:
    """The grid's next rate on each side whose last rate is as good as any."""
    rates, best, more = sorted(sweep), _best(sweep), []
    for edge, neighbour in (rates[:2], rates[:-3:-1]):
        if edge == best or sweep[edge] == sweep[best] < math.inf:
            ratio = min(max(edge / neighbour, neighbour / edge, 1.5), 10)
            more.append(float(f"{edge * ratio if edge > neighbour else edge / ratio:.2g}"))
    return more
