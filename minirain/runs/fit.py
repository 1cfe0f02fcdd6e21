"""From a source to a folder that holds a trained model."""

import os
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from minirain import data as sources
from minirain.data import Data, DataError
from minirain.data.files import say
from minirain.data.splits import NEEDS_FIXED_FIELDS
from minirain.rain import Rain
from minirain.runs import folder as folders
from minirain.runs.archive import FORMAT_VERSION, write_archive
from minirain.runs.checkpoint import State, fingerprint, read_checkpoint, require_same
from minirain.runs.few_rows import Regularised
from minirain.runs.folder import CHECKPOINT_FILE, FIGURE_FILE, METRICS_FILE
from minirain.runs.linear_start import fit_linear
from minirain.runs.memory import require_memory
from minirain.runs.predictor import LabelScale, Predictor, load
from minirain.runs.report import measure, write_figure, write_metrics
from minirain.runs.settings import LOSSES, RULES, RunError, Settings, flag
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
    place = folders.workplace(folder, resume, overwrite)
    stored, state = read_checkpoint(place / CHECKPOINT_FILE) if resume else ({}, {})
    version = stored["began_in_version"] if state else FORMAT_VERSION
    old = load(place) if version == 1 else None  # it was encoded and split by other rules
    data = sources.load(source, seed=asked.seed, _kept=old.encoder if old else None, **options)
    say(data.summary())
    if state:
        require_same(stored, asked, data, place)
    settings = stored["settings"] if state else asked.with_defaults(data)
    if settings.model != "fm" and not data.fixed_fields:
        raise DataError(NEEDS_FIXED_FIELDS)
    require_memory(settings, data, device)
    given = (flag(k) if x is True else f"{flag(k)} {x}" for k, x in asdict(settings).items() if x)
    say("settings: " + " ".join(given))
    if resume:
        say("Resuming from the checkpoint." if state else "No epoch was saved yet, so starting.")

    header = {"settings": asdict(settings), "data": fingerprint(data), "began_in_version": version}
    with folders.locked(folder):
        # Reading took time, in which another run may have come and gone.
        if folders.workplace(folder, resume, overwrite) != place or (
            resume and read_checkpoint(place / CHECKPOINT_FILE)[0] != stored
        ):
            raise RunError(f"Another run has just written to {folder}. Look at it, then try again.")
        if not state:
            folders.clear(place)
            place.mkdir(exist_ok=True)
            write_archive(place / CHECKPOINT_FILE, header, {})
        try:
            encoding = options.get("encoding", "utf-8")
            scale = old.scale if old else LabelScale.fit(data.train.labels, settings.loss)
            predictor = fit(data, settings, scale, device, encoding, place, header, state)
        except Diverged:
            folders.clear(place)  # there is no model to lose, so free it for another try
            raise
        if place != folder:
            folders.replace_old_run(folder)
        folders.clear(folder / folders.REPLACEMENT)
    return predictor


def fit(
    data: Data,
    settings: Settings,
    scale: LabelScale,
    device: str,
    encoding: str,
    folder: Path,
    header: dict[str, Any],
    state: State,
) -> Predictor:
    start = fit_linear(data, scale) if settings.start == "linear" and not state else None

    def make(seed: int) -> tuple[Any, Any]:
        model: Any = settings.make_model(data.n_features, data.n_fields, seed)
        if start is not None:
            model.linear.weight.data[:, 0], model.bias.data[0] = start[:-1], start[-1]
        return model, settings.make_optimizer(model)

    def best_of(run: Run) -> Predictor:
        return Predictor(run.model, settings, data.encoder, data.n_fields, scale, encoding)

    def on_epoch(run: Run) -> None:
        for sub in run.sub_models:
            if isinstance(sub.optimizer, Regularised):
                sub.optimizer.end_epoch()
        # The model first: if the checkpoint is then lost, resuming repeats this epoch and both.
        if run.best_epoch == run.epoch:
            best_of(run).save(folder)
        write_archive(folder / CHECKPOINT_FILE, header, run.state_dict())
        loss, error = scale.shown(run.history.train_loss[-1]), run.history.validation[-1]
        scores = f"training loss {loss:#.5g}, validation RMSE {error * scale.std:#.5g}"
        say(f"epoch {run.epoch:>3}: {scores}{' (best)' if run.best_epoch == run.epoch else ''}")

    rain = Rain(
        make,
        settings.sub_models,
        settings.interval or "auto",
        rule=RULES[settings.rule],
        loss=LOSSES[settings.loss],
        metric=scale.error,
        same_batches=settings.rule == "winner",  # a mean gains from batches that differ
        seed=settings.seed,
        device=device,
        split_rows=settings.split_rows,
    )
    training, validation = scale.applied_to(data.train), scale.applied_to(data.validation)
    run = rain.fit(
        training,
        validation,
        epochs=settings.epochs,
        batch_size=settings.batch_size,
        patience=settings.patience,
        on_epoch=on_epoch,
        resume=state or None,
    )

    if run.diverged and folder.name == folders.REPLACEMENT:
        raise Diverged(f"{run.stopped} The old run stays.")
    predictor = replace(best_of(run), metrics=measure(run, best_of(run), data))
    predictor.save(folder)
    write_figure(folder / FIGURE_FILE, predictor.metrics)
    write_metrics(folder / METRICS_FILE, predictor.metrics)  # last, so it marks a finished run
    if run.stopped and not run.diverged:  # Rain has already warned of divergence
        say(run.stopped)
    if run.best_score >= rmse(np.full(len(validation), training.labels.mean()), validation.labels):
        say(
            "warning: On validation, the model is no better than always predicting the mean. The "
            "learning rate may be too high or too low, or the columns may say little of the label."
        )
    return predictor
