"""Train FM and Deep Crossing with five optimizers, with and without Rain."""

import argparse
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from minirain.backend import device_module
from minirain.cli import add_shared, add_table, guarded
from minirain.data import Data, load, synthetic
from minirain.data.files import say, write_atomically
from minirain.experiments import Comparison, compare, settings
from minirain.experiments.figures import by_cell, grid_figure
from minirain.experiments.settings import Cell, Size
from minirain.experiments.text import as_text, spread
from minirain.experiments.variants import VARIANTS
from minirain.models import MODELS
from minirain.optim import OPTIMIZERS
from minirain.runs.settings import LEARNING_RATES

SYNTHETIC = Size(dim=8, hidden=(32, 16), batch_size=256, epochs=30)
NUMBERS_PER_EPOCH = 10_000_000  # in embeddings that are read or updated
SHOWN = VARIANTS["plain"], VARIANTS["rain"], VARIANTS["split"]
EXPLANATION = (
    "Lower is better. Each method has the same work, and its own best learning rate. The paper's "
    "Rain trains five models on all the rows, so it gets a fifth of the epochs. It copies the best "
    "one to the others every five epochs. With split rows, two models each take half of the rows "
    "and are averaged, so two cores can share one model's work. This is one seed: `minirain "
    "reproduce` has more, and also compares the methods at equal epochs, as the paper does."
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m minirain.demo", description=__doc__)
    parser.add_argument(
        "--data", metavar="SOURCE", help="as for minirain train (default: synthetic)"
    )
    parser.add_argument("--out", metavar="DIR", type=Path, default=Path("minirain-demo"))
    add_table(parser)
    add_shared(parser)
    options = vars(parser.parse_args(argv))
    return guarded(lambda: demo(**options))


def demo(data: str | None, out: Path, device: str, **reading: Any) -> None:
    device_module(device)
    if data is None and reading["target"] is None:
        source: Data = synthetic(n_rows=8_000)
        size = SYNTHETIC
    else:
        source = load(data or "synthetic", **reading)
        size = size_for(source)
    say(source.summary())
    out.mkdir(parents=True, exist_ok=True)
    source = settings.shrink(settings.with_small_labels(source), size.rows)
    say(f"Plain training has {size.describe(source)}.")

    cells = settings.plain_methods(source, size, tuple(MODELS), tuple(OPTIMIZERS))
    methods = {
        (cell, variant.label): replace(plain, rates=first_rates(cell), **variant.changes)
        for cell, plain in cells.items()
        for variant in SHOWN
    }
    options: Any = {"metric": settings.clipped_rmse(source), "device": device, "progress": True}
    found = compare(methods, source, size.epochs, size.batch_size, seeds=1, **options)
    by_name = {cell: Comparison({x.label: found[cell, x.label] for x in SHOWN}) for cell in cells}

    print_table(by_name)
    title = f"{source.name}: error on the validation rows (lower is better)"
    with write_atomically(out / "demo.png") as file:
        grid_figure(by_cell(by_name, "validation", "work"), title, "RMSE").savefig(file, dpi=150)
    say(f"The figure is {out / 'demo.png'}")


def size_for(data: Data) -> Size:
    """Fewer rows where a step is dear, so that the demo ends in a few minutes."""
    numbers_per_row = 32 * (data.n_fields + data.n_features / 512)
    rows = min(len(data.train), int(np.clip(NUMBERS_PER_EPOCH / numbers_per_row, 1_000, 24_000)))
    return Size(32, (64, 32), min(512, max(rows // 16, 2)), rows, epochs=40)


def first_rates(cell: Cell) -> list[float]:
    """Short runs want about three times the rate that `minirain train` takes."""
    return settings.around(round(3 * LEARNING_RATES.get(cell[1], 0.003), 6))


def print_table(comparisons: dict[Cell, Comparison]) -> None:
    first = next(iter(comparisons.values())).outcomes.values()
    table = [["Error on the test rows (RMSE)", *(x.label for x in SHOWN)]]
    for cell, comparison in comparisons.items():
        errors = [spread(outcome.test, ".3f") for outcome in comparison.outcomes.values()]
        table.append([settings.cell_name(cell), *errors])
    table.append(["Work, in passes over the rows", *(str(outcome.work) for outcome in first)])
    table.append(["Epochs", *(str(outcome.epochs) for outcome in first)])
    print(f"\n{as_text(table)}\n\n{textwrap.fill(EXPLANATION, 80)}\n")


if __name__ == "__main__":
    sys.exit(main())
