"""Do sub-models that split the rows reach a tuned single model's best validation RMSE sooner?

    python studies/split_rows.py STUDY SOURCE OUT [OPTIMIZER ...] [--timed]

The single model is tuned with a constant rate and with cosine decay, and the better of the two is
the baseline. Split rows take its schedule, tune their own rate, and keep every other default.
"""

import argparse
import csv
from dataclasses import replace
from functools import partial

from minirain import optim
from minirain.data import load
from minirain.experiments import Comparison, compare
from minirain.experiments.settings import Size, around, clipped_rmse, plain_methods
from minirain.experiments.variants import SPLIT_ROWS
from minirain.gathering import move_past_mean


def load_tags(path):
    """In this file a quote is part of a tag, and may close in another row."""
    with open(path, encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, quoting=csv.QUOTE_NONE)
    table = dict(zip(header, zip(*rows, strict=True), strict=True))
    return load(table, negatives=("UserID", "Tag"), drop="Timestamp", categories="MovieID")


STUDIES = {  # how to read the source, the model and its size
    "fm": (load, "fm", Size(epochs=20)),
    "deep-crossing": (load, "deep-crossing", Size(32, (64, 32), batch_size=256, epochs=12)),
    "tags": (load_tags, "fm", Size(64, batch_size=128, epochs=12)),
    "tags-few-steps": (load_tags, "fm", Size(32, batch_size=1024, epochs=12)),
}
FIRST_RATES = {  # the middle of each first grid, with a constant rate; with decay it is doubled
    "fm": {"sgd": 0.1, "sgdm": 0.05, "adagrad": 0.05, "rmsprop": 0.001, "adam": 0.0005},
    "deep-crossing": {"sgd": 0.2, "adam": 0.002},
    "tags": {"sgd": 0.2, "sgdm": 0.05, "adagrad": 0.02, "rmsprop": 0.0005, "adam": 0.0005},
    "tags-few-steps": {"sgd": 0.5, "sgdm": 0.4, "adagrad": 0.02, "rmsprop": 0.001, "adam": 0.001},
}


def push_on_alone(run):
    """A control. Two sub-models go 1.5 times as far as one model, and so does this."""
    move_past_mean(run.sub_models, run.epoch - 1, momentum=1 / 3)


def study_optimizer(run, plain, first_rate, epochs, timed):
    singles = {
        "one, constant rate": replace(plain, rates=around(first_rate)),
        "one, cosine decay": replace(plain, rates=around(2 * first_rate), schedule=optim.cosine),
    }
    tuned = run(singles, seeds=1)
    best = min(singles, key=lambda single: tuned[single].validation[0])
    near = replace(singles[best], rates=around(tuned[best].lr))
    two = replace(near, rain=SPLIT_ROWS, n_models=2)
    first = run({best: singles[best], "two": two}, timed=timed)
    # Five can't be timed on two cores. They may take a quarter more work.
    five = replace(two, n_models=5, epochs=epochs * 5 // 4)
    second = run({"five": five, "one, pushed on": replace(near, on_epoch=push_on_alone)})
    found = Comparison(first.outcomes | second.outcomes, tolerance=0.003)

    print(f"{found}\n")
    for label, outcome in (tuned.outcomes | found.outcomes).items():
        print(label, {lr: round(x, 4) for lr, x in sorted(outcome.sweep.items())})
    (work, seconds), *costs = (x.cost_to_reach(found.targets) for x in found.outcomes.values())
    for label, (own_work, _) in zip(list(found.outcomes)[1:], costs, strict=True):
        print(f"{label}, by seed: times the work", (own_work / work).round(2))
    if timed:
        print("two, by seed: times sooner", (seconds / costs[0][1]).round(2))


def main(study, source, out, optimizers, timed):
    read, model, size = STUDIES[study]
    data, first_rates = read(source), FIRST_RATES[study]
    print(f"{data.name}: {size.describe(data)}")
    run = partial(compare, data=data, work=size.epochs, batch_size=size.batch_size_for(data))
    run = partial(run, metric=clipped_rmse(data), folder=out)
    for (_, name), plain in plain_methods(data, size, [model], optimizers or first_rates).items():
        print(f"\n## {name}\n", flush=True)
        study_optimizer(run, plain, first_rates[name], size.epochs, timed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("source")
    parser.add_argument("out", help="a folder for the runs, from which the study resumes")
    parser.add_argument("optimizers", nargs="*")
    parser.add_argument("--timed", action="store_true", help="needs an idle machine")
    main(**vars(parser.parse_args()))
