"""Try the candidate gathering rules, and Rain without dropout: python studies/search.py DATA OUT

One seed at the small size. Only training loss and validation RMSE are shown, so that the test
rows play no part in the choice.
"""

import sys
from dataclasses import replace
from pathlib import Path

from candidates import CANDIDATES, OWN_BATCHES

from minirain.data import load
from minirain.experiments import tables
from minirain.experiments.runner import Runner
from minirain.experiments.settings import SIZES
from minirain.experiments.study import Study, cells_of
from minirain.experiments.variants import VARIANTS
from minirain.gathering import move_to_mean
from minirain.models import MODELS

SCORE = "validation_rmse"
PLAIN, RAIN = VARIANTS["plain"], VARIANTS["rain"]
WITHOUT_DROPOUT = [
    replace(variant, name=f"{variant.name}-no-dropout", dropout=False)
    for variant in (
        PLAIN,
        replace(RAIN, name="batches", label="copy; own batch orders", rain=OWN_BATCHES),
        replace(
            RAIN,
            name="mean-batches",
            label="mean; own batch orders",
            rain={"rule": move_to_mean} | OWN_BATCHES,
        ),
    )
]


def compare(title, cells, variants, runner):
    study = Study(cells, variants).run(runner)

    def column(variant):
        gain = tables.gain(study, variant.name, baseline=variants[0].name)
        return lambda cell: f"{gain(cell)}; {study.values(cell, variant.name, SCORE)[0]:.3f}"

    table = tables.by_cell(study, {variant.label: column(variant) for variant in variants})
    print(f"\n{title}: 100ACC; validation RMSE\n")
    for row in zip(*table, strict=True):
        print(f"| {' | '.join(row)} |", flush=True)


def main(source, out):
    runner = Runner(Path(out) / "runs")
    cells = cells_of(load(source), SIZES["small"], list(MODELS), ["sgd", "adam"])
    compare("With dropout", cells, [PLAIN, RAIN, *CANDIDATES], runner)
    compare("Without dropout", cells, WITHOUT_DROPOUT, runner)


if __name__ == "__main__":
    main(*sys.argv[1:])
