"""The `minirain` command. A subcommand is an `add_*` function that names what to run."""

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from minirain import runs
from minirain.backend.devices import DeviceError
from minirain.data import DataError
from minirain.data.files import say
from minirain.runs.settings import flag
from minirain.training import Diverged

USER_ERRORS = (DataError, runs.RunError, DeviceError, Diverged, OSError)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="minirain", description="Train, with or without Rain.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for add_command in (add_train, add_predict):
        add_command(commands)
    options = vars(parser.parse_args(argv))
    command = options.pop("command")
    return guarded(lambda: command(**options))


def guarded(command: Callable[[], object]) -> int:
    """Run `command` and return an exit status. What a user can mend is one line, no traceback."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            command()
        sys.stdout.flush()
    except KeyboardInterrupt:
        say("Interrupted.")
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except MemoryError as error:
        say(f"error: Out of memory. {error}")
        return 1
    except USER_ERRORS as error:
        say(f"error: {error}")
        return 1
    return 0


def add_train(commands: Any) -> None:
    parser = commands.add_parser("train", help="train a model, and keep the run in a folder")
    parser.set_defaults(command=train)
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a table, a libFM file, a folder of three, or frappe, movielens or synthetic",
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="the run's folder")
    parser.add_argument("--resume", action="store_true", help="carry on with the run in DIR")
    parser.add_argument("--overwrite", action="store_true", help="replace the run in DIR")
    add_shared(parser)

    table = parser.add_argument_group("tables")
    table.add_argument("--target", metavar="COL", help="the column to predict")
    table.add_argument(
        "--negatives", nargs=2, metavar=("USER", "ITEM"), help="for a log of positives only"
    )
    for name, meaning in (
        ("--drop", "columns to leave out"),
        ("--categories", "columns to read as categories"),
        ("--numbers", "columns to read as numbers"),
    ):
        table.add_argument(
            name, nargs="+", action="extend", default=[], metavar="COL", help=meaning
        )

    training = parser.add_argument_group("training")
    for entry in fields(runs.Settings):
        kind, meaning = entry.metadata["kind"], entry.metadata["meaning"]
        how: dict[str, Any] = {"type": str.lower, "choices": kind}
        if not isinstance(kind, tuple):
            how = {"type": kind, "metavar": "N" if kind is int else "X"}
        meaning += "" if entry.default is None else f" (default: {entry.default})"
        training.add_argument(flag(entry.name), default=entry.default, help=meaning, **how)


def add_predict(commands: Any) -> None:
    parser = commands.add_parser("predict", help="print one prediction for each row, in order")
    parser.set_defaults(command=predict)
    parser.add_argument("folder", metavar="DIR", help="the folder that train wrote")
    parser.add_argument("source", metavar="SOURCE", help="a table or a libFM file, as in training")
    add_shared(parser)


def add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--encoding", default="utf-8", help="of SOURCE (default: utf-8)")
    parser.add_argument("--decimal", metavar="MARK", help='"." or ",", where 1,234 is ambiguous')


def train(**options: Any) -> None:
    try:
        metrics = runs.train(**options).metrics
    except KeyboardInterrupt:
        say("\nTo carry on from the last finished epoch, repeat the command with --resume.")
        raise
    print(f"kept epoch {metrics['best_epoch']} of {len(metrics['train_loss'])}")
    print(f"validation RMSE {metrics['validation_rmse']:#.5g}")
    print(
        f"test RMSE {metrics['test_rmse']:#.5g} "
        f"(always predicting the mean: {metrics['mean_baseline_rmse']:#.5g})"
    )
    if metrics.get("test_auc") is not None:
        print(f"test AUC {metrics['test_auc']:.4f}")
    say(f"The model, the metrics and the loss figure are in {options['out']}.")


def predict(folder: str, source: str, device: str, encoding: str, decimal: str | None) -> None:
    predictions = runs.load(folder, device).predict(source, encoding=encoding, decimal=decimal)
    print("prediction")
    sys.stdout.writelines(f"{value:.8g}\n" for value in predictions.tolist())
