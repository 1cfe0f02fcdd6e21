"""From a source to a folder that holds a trained model."""

import os
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from minirain import data as sources
from minirain.data import Data, DataError, Dataset
from minirain.data.files import say
from minirain.data.splits import NEEDS_FIXED_FIELDS
from minirain.rain import Rain
from minirain.runs.folder import FIGURE_FILE, METRICS_FILE, Checkpoint, require_usable
from minirain.runs.memory import require_memory
from minirain.runs.predictor import LabelScale, Predictor
from minirain.runs.report import measure, write_figure, write_metrics
from minirain.runs.settings import RunError, Settings, flag
from minirain.training import Diverged, Run, rmse


def train(
    source: Any,
    out: str | os.PathLike[str],
    *,
    device: str = "cpu",
    resume: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Predictor:
    """Train on `source`, keep the run in the folder `out`, and return its best model.

    The options are the fields of `Settings` and the keywords of `minirain.data.load`.
    """
    asked = Settings(**{f.name: options.pop(f.name) for f in fields(Settings) if f.name in options})
    folder = Path(os.path.expanduser(out))
    require_usable(folder, resume, overwrite)
    data = sources.load(source, seed=asked.seed, **options)
    say(data.summary())
    settings = asked.with_defaults(data)
    if settings.model != "fm" and not data.fixed_fields:
        raise DataError(NEEDS_FIXED_FIELDS)
    require_memory(settings, data, device)
    say("settings: " + " ".join(f"{flag(k)} {x}" for k, x in asdict(settings).items() if x))

    checkpoint = Checkpoint(folder, settings, data)
    require_usable(folder, resume, overwrite)  # again: reading took time
    try:
        return fit(data, settings, device, checkpoint, resume)
    except Diverged:
        checkpoint.path.unlink()  # there is no model to lose, so free the folder for another try
        raise
    except OSError as error:
        raise RunError(
            f"Cannot write to {folder}: {error.strerror or error}. Every finished checkpoint is "
            "safe: once that is mended, repeat the command with --resume."
        ) from error


def fit(
    data: Data, settings: Settings, device: str, checkpoint: Checkpoint, resume: bool
) -> Predictor:
    folder, scale = checkpoint.path.parent, LabelScale.fit(data.train.labels)
    state = checkpoint.read() if resume and checkpoint.path.exists() else None
    if resume:
        say("Resuming from the checkpoint." if state else "No epoch was saved yet, so starting.")
    if not state:
        checkpoint.begin()

    def make(seed: int) -> tuple[Any, Any]:
        model = settings.make_model(data.n_features, data.n_fields, seed)
        return model, settings.make_optimizer(model)

    def best_of(run: Run) -> Predictor:
        return Predictor(run.model, settings, data.encoder, data.n_fields, scale)

    def on_epoch(run: Run) -> None:
        # The model first: if the checkpoint is then lost, resuming repeats this epoch and both.
        if run.best_epoch == run.epoch:
            best_of(run).save(folder)
        checkpoint.write(run.state_dict())
        say(
            f"epoch {run.epoch:>3}: training loss {run.history.train_loss[-1] * scale.std**2:#.5g},"
            f" validation RMSE {run.history.validation[-1] * scale.std:#.5g}"
            + " (best)"
            * (run.best_epoch == run.epoch)
        )

    rain = Rain(make, settings.sub_models, settings.interval, seed=settings.seed, device=device)
    training, validation = (
        Dataset(*part.inputs, scale.standardise(part.labels))
        for part in (data.train, data.validation)
    )
    run = rain.fit(
        training,
        validation,
        epochs=settings.epochs,
        batch_size=settings.batch_size,
        patience=settings.patience,
        on_epoch=on_epoch,
        resume=state or None,
    )

    predictor = replace(best_of(run), metrics=measure(run, best_of(run), data))
    predictor.save(folder)
    write_figure(folder / FIGURE_FILE, predictor.metrics)
    write_metrics(folder / METRICS_FILE, predictor.metrics)  # last, so it marks a finished run
    if run.stopped and not run.diverged:  # Rain has already warned of divergence
        say(run.stopped)
    if run.best_score >= rmse(np.zeros(len(validation)), validation.labels):
        say(
            "warning: On validation, the model is no better than always predicting the mean. The "
            "learning rate may be too high or too low, or the columns may say little of the label."
        )
    return predictor
