"""`minirain reproduce`: the whole study on each data set, and its report."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from minirain.backend import device_module
from minirain.data import Data
from minirain.data.files import say
from minirain.experiments.report import write_report
from minirain.experiments.runner import Runner
from minirain.experiments.settings import RATES, SIZES, Size
from minirain.experiments.study import Study, cells_of
from minirain.experiments.variants import VARIANTS
from minirain.models import MODELS
from minirain.optim import OPTIMIZERS


def reproduce(
    sources: Sequence[Data],
    out: str | Path,
    size: Size = SIZES["full"],
    models: Sequence[str] = tuple(MODELS),
    optimizers: Sequence[str] = tuple(OPTIMIZERS),
    variants: Sequence[str] = tuple(VARIANTS),
    rates: Mapping[tuple[str, str], Sequence[float]] | None = None,
    seeds: int = 3,
    as_printed: bool = False,
    device: str = "cpu",
    n_jobs: int = -1,
) -> Path:
    """Return the report's path. `rates[model, optimizer]` replaces the paper's 14 in that cell."""
    device_module(device)
    runner = Runner(Path(out) / "runs", device, n_jobs)
    chosen = [VARIANTS[name] for name in dict.fromkeys(["plain", *variants])]
    studies = []
    for data in sources:
        cells = cells_of(data, size, models, optimizers, as_printed)
        candidates = {c: (rates or {}).get((c.model, c.optimizer), RATES) for c in cells}
        studies.append(Study(cells, chosen, seeds, candidates))
        say(f"{data.name}: {size.describe(cells[0].data)}")
    Path(out).mkdir(parents=True, exist_ok=True)
    minutes = sum(study.estimate(runner) for study in studies) / 60
    time = f"{minutes / 60:.1f} hours" if minutes > 120 else f"{minutes:.0f} min"
    say(f"Estimated time: {time}. If it is interrupted, the same command carries on.")
    for study in studies:
        study.run(runner)
    return write_report(Path(out), list(zip(sources, studies, strict=True)))
