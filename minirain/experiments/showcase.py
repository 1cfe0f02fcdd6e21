"""The demo's study: both models and all five optimizers, small enough to wait for."""

from dataclasses import replace

from minirain.data import Data
from minirain.experiments.runner import Runner
from minirain.experiments.settings import Size
from minirain.experiments.study import Study, cells_of
from minirain.experiments.variants import VARIANTS
from minirain.models import MODELS
from minirain.optim import OPTIMIZERS

SYNTHETIC = Size(dim=8, hidden=(32, 16), batch_size=256, rows=6_000, epochs=20, sweep_epochs=20)
OWN_DATA = Size(dim=32, hidden=(64, 32), batch_size=512, rows=24_000, epochs=20, sweep_epochs=20)
OWN_DATA_SECONDS = 150
# Three of the paper's 14 rates, near each optimizer's best at these sizes.
CANDIDATE_RATES = {
    "sgd": (0.05, 0.1, 0.5),
    "sgdm": (0.01, 0.05, 0.1),
    "adagrad": (0.02, 0.05, 0.1),
    "rmsprop": (0.001, 0.003, 0.01),
    "adam": (0.001, 0.003, 0.01),
}


def plan(data: Data, size: Size) -> Study:
    cells = cells_of(data, size, tuple(MODELS), tuple(OPTIMIZERS))
    variants = [VARIANTS[name] for name in ("plain", "rain", "past-mean")]
    return Study(cells, variants, 1, {cell: CANDIDATE_RATES[cell.optimizer] for cell in cells})


def plan_within_minutes(data: Data, runner: Runner) -> Study:
    """Halve the rows until this machine can be expected to finish in time."""
    rows = min(len(data.train), OWN_DATA.rows or 0)
    while True:
        batch_size = min(OWN_DATA.batch_size_for(data), max(rows // 16, 2))
        study = plan(data, replace(OWN_DATA, rows=rows, batch_size=batch_size))
        if rows < 1000 or study.estimate(runner) <= OWN_DATA_SECONDS:
            return study
        rows //= 2
