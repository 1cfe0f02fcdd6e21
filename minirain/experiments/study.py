"""The paper's protocol: sweep the learning rates, then train each variant at the best one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from minirain.data import Data, DataError, Dataset
from minirain.data.files import say
from minirain.data.splits import NEEDS_FIXED_FIELDS
from minirain.experiments.jobs import Cell, Job, Result
from minirain.experiments.runner import Runner
from minirain.experiments.settings import RATES, Size, shrink
from minirain.experiments.variants import Variant


def cells_of(
    data: Data,
    size: Size,
    models: Sequence[str],
    optimizers: Sequence[str],
    as_printed: bool = False,
) -> list[Cell]:
    if not data.fixed_fields and "deep-crossing" in models:
        if len(models) == 1:
            raise DataError(NEEDS_FIXED_FIELDS)
        say(f"Only FM is trained on {data.name}. {NEEDS_FIXED_FIELDS}")
        models = ["fm"]
    sample = shrink(_with_small_labels(data), size.rows)
    return [Cell(sample, model, name, size, as_printed) for model in models for name in optimizers]


def _with_small_labels(data: Data) -> Data:
    """The paper's rates suit labels within ±1, so others are mapped onto that range."""
    low, high = float(data.train.labels.min()), float(data.train.labels.max())
    if low >= -1 and high <= 1:
        return data
    say(f"Labels from {low:g} to {high:g} are scaled to run from -1 to 1, and so are the results.")
    train, validation, test = (
        Dataset(*part.inputs, (part.labels - low) / (high - low) * 2 - 1)
        for part in (data.train, data.validation, data.test)
    )
    return replace(data, train=train, validation=validation, test=test)


@dataclass
class Study:
    """`candidates` gives the rates to try in a cell, if not the paper's. One needs no sweep."""

    cells: list[Cell]
    variants: list[Variant]
    n_seeds: int = 1
    candidates: Mapping[Cell, Sequence[float]] = field(default_factory=dict)

    sweeps: dict[Cell, dict[float, float | None]] = field(default_factory=dict, init=False)
    rates: dict[Cell, float] = field(default_factory=dict, init=False)  # where any rate trained
    results: dict[tuple[Cell, str], list[Result]] = field(default_factory=dict, init=False)

    def run(self, runner: Runner) -> "Study":
        self._choose_rates(runner.run(self._sweep_jobs(), "choosing rates"))
        jobs = self._jobs(self.rates)
        self.results = {}
        for job, result in zip(jobs, runner.run(jobs, "training"), strict=True):
            self.results.setdefault((job.cell, job.variant.name), []).append(result)
        return self

    def estimate(self, runner: Runner) -> float:
        """Seconds for what is left to do."""
        sweep = self._sweep_jobs()
        self._choose_rates([runner.stored(job) for job in sweep])
        return runner.estimate(sweep + self._jobs(dict.fromkeys(self.cells, 1e-4) | self.rates))

    def _sweep_jobs(self) -> list[Job]:
        rates = {cell: self.candidates.get(cell, RATES) for cell in self.cells}
        return [
            Job(cell, lr, cell.size.sweep_epochs)
            for cell in self.cells
            for lr in rates[cell]
            if len(rates[cell]) > 1
        ]

    def _choose_rates(self, results: list[Result]) -> None:
        for job, result in zip(self._sweep_jobs(), results, strict=True):
            score = None if result.get("diverged", True) else result["validation_rmse"]
            self.sweeps.setdefault(job.cell, {})[job.lr] = score
        self.rates = {}
        for cell in self.cells:
            if cell not in self.sweeps:
                self.rates[cell] = self.candidates[cell][0]
            elif scores := [(x, lr) for lr, x in self.sweeps[cell].items() if x is not None]:
                self.rates[cell] = min(scores)[1]

    def _jobs(self, rates: Mapping[Cell, float]) -> list[Job]:
        return [
            Job(cell, lr, cell.size.epochs * variant.length, variant, seed)
            for cell, lr in rates.items()
            for variant in self.variants
            for seed in range(self.n_seeds)
        ]

    def values(self, cell: Cell, variant: str, key: str) -> list:
        """`key` of each seed's result."""
        return [result[key] for result in self.results.get((cell, variant), [])]
