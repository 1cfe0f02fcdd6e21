"""What a run can be told, what it picks when it is not told, and the model that results."""

import inspect
import math
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from minirain import nn, optim
from minirain.data import Splits
from minirain.gathering import move_past_mean, move_to_mean
from minirain.models import FM, MODELS, DeepCrossing
from minirain.rain import copy_winner
from minirain.runs.few_rows import FEW_ROWS, Regularised, defaults_for_few_rows, has_few_rows

LEARNING_RATES = {"sgd": 0.02, "sgdm": 0.003, "adagrad": 0.05, "rmsprop": 0.001, "adam": 0.001}
LOSSES = {"squared": nn.mse_loss, "logistic": nn.binary_cross_entropy_with_logits}
RULES = {"winner": copy_winner, "mean": move_to_mean, "past-mean": move_past_mean}
MOST_EPOCHS = 500


class RunError(ValueError):
    """A run cannot start or go on, or its files cannot be used. The message says what to do."""


def setting(default: Any, kind: Any, meaning: str, least: int = 1) -> Any:
    """`kind` is bool, int, float, list (of ints), or names to choose from. These give the flags."""
    return field(default=default, metadata={"kind": kind, "meaning": meaning, "least": least})


@dataclass(frozen=True)
class Settings:
    """None stands for a default that depends on the data or on another setting."""

    model: str = setting("fm", tuple(MODELS), "the model")
    loss: str = setting(None, tuple(LOSSES), "the loss (default: logistic for two labels)")
    optimizer: str = setting("adagrad", tuple(optim.OPTIMIZERS), "the optimizer")
    lr: float = setting(None, float, "learning rate (default: by optimizer)", least=0)
    eps_root: float = setting(None, float, "epsilon under the root (default: by the data)", least=0)
    dim: int = setting(32, int, "embedding size")
    dropout: float | None = setting(None, float, "chance to drop (default: the paper's)", least=0)
    hidden: list[int] | None = setting(None, list, "Deep Crossing's layers (default: the paper's)")
    batch_size: int = setting(None, int, "rows in a step (default: 32 to 256, by the data's size)")
    epochs: int = setting(None, int, "run exactly this many (default: until validation stalls)")
    patience: int | None = setting(None, int, "stop after this many epochs without a gain")
    sub_models: int = setting(1, int, "Rain's sub-models; 1 is plain training, the paper has 5")
    interval: int | None = setting(None, int, "epochs between Rain's gathers (default: by rule)")
    seed: int = setting(0, int, "fixes the split, the negatives and the training", least=0)
    rule: str = setting(None, tuple(RULES), "a gather (default: winner; with split rows past-mean)")
    split_rows: bool = setting(False, bool, "the sub-models share each epoch's rows between them")
    weight_decay: float = setting(None, float, "share that FM's factors lose in an epoch", least=0)
    averaging: float = setting(None, float, "earlier epochs' share in the kept weights", least=0)
    start: str = setting(None, ("zero", "linear"), "of FM's linear terms (default: linear)")

    def __post_init__(self) -> None:
        for entry in fields(self):
            value, kind = getattr(self, entry.name), entry.metadata["kind"]
            if value is not None or entry.default is not None:
                value = checked(entry.name, value, kind, entry.metadata["least"])
                object.__setattr__(self, entry.name, value)
        if self.rule is None:  # copying the winner would throw away the other shares' work
            object.__setattr__(self, "rule", "past-mean" if self.split_rows else "winner")
        for name in ("dropout", "weight_decay", "averaging"):
            if (getattr(self, name) or 0) >= 1:
                raise RunError(f"{flag(name)} must be below 1, not {getattr(self, name)}.")
        if self.sub_models == 1 and (self.split_rows or self.rule != "winner"):
            raise RunError("--rule and --split-rows need --sub-models of 2 or more.")
        if self.hidden and self.model == "fm":
            raise RunError("--hidden is for --model deep-crossing: FM has no hidden layers.")
        if (self.weight_decay or self.averaging or self.start) and self.model != "fm":
            raise RunError("--weight-decay, --averaging and --start are for --model fm.")
        keywords = inspect.signature(optim.OPTIMIZERS[self.optimizer]).parameters
        if self.eps_root and "eps_root" not in keywords:
            raise RunError(f"--eps-root is for optimizers such as adam, not for {self.optimizer}.")
        if self.lr is None and self.optimizer not in LEARNING_RATES:
            raise RunError(f"{self.optimizer} has no default learning rate. Give one with --lr.")

    def with_defaults(self, data: Splits) -> "Settings":
        rows, optimizer = len(data.train), self.optimizer
        if self.loss == "logistic" and not has_two_labels(data):
            raise RunError("--loss logistic needs exactly two labels.")
        loss = self.loss or ("logistic" if has_two_labels(data) else "squared")
        if self.split_rows and rows < 2 * self.sub_models:
            raise RunError(f"{rows} training rows are too few to split. Lower --sub-models.")
        # A small table's epoch is a few noisy steps, and its pairs grow late. Await a gather too.
        patience = max(30 if rows < FEW_ROWS else 5, (self.interval or 0) * (self.sub_models > 1))
        defaults = {
            "batch_size": batch_size_for(rows),
            "interval": None if self.split_rows else 5 if self.rule == "winner" else 1,
            "loss": loss,
            "lr": LEARNING_RATES.get(optimizer),
            "epochs": MOST_EPOCHS,
            "patience": None if self.epochs else patience,
            "start": "linear" if self.model == "fm" else None,
        } | dict.fromkeys(("eps_root", "weight_decay", "averaging"), 0.0)
        if has_few_rows(data) and (self.model, optimizer, self.eps_root) == ("fm", "adagrad", None):
            defaults |= defaults_for_few_rows(data, self.lr, loss)
        unset: Any = {name: x for name, x in defaults.items() if getattr(self, name) is None}
        return replace(self, **unset)

    def make_model(self, n_features: int, n_fields: int, seed: int) -> nn.Module:
        given: Any = {"dropout": self.dropout, "hidden": self.hidden}
        options = {name: value for name, value in given.items() if value is not None}
        if self.model == "fm":
            return FM(n_features, self.dim, seed=seed, **options)
        return DeepCrossing(n_features, n_fields, self.dim, seed=seed, **options)

    def make_optimizer(self, model: Any) -> Any:
        extra = {"eps_root": self.eps_root} if self.eps_root else {}
        optimizer = optim.OPTIMIZERS[self.optimizer](model.parameters(), self.lr, **extra)
        if self.weight_decay or self.averaging:
            return Regularised(optimizer, model.factors.weight, self.weight_decay, self.averaging)
        return optimizer


def batch_size_for(rows: int) -> int:
    if rows >= 3200:
        return min(rows // 100, 256)
    return math.ceil(rows / max(rows // 32, 1))  # a short last batch would be a very noisy step


def checked(name: str, value: Any, kind: Any, least: int) -> Any:
    """`value` as a plain Python object, which can go into JSON."""
    if kind is list:
        return [checked(name, x, int, least) for x in np.ravel(value).tolist() or [value]]
    if kind is bool:
        if isinstance(value, bool | np.bool_):
            return bool(value)
        raise RunError(f"{name} must be True or False, not {value!r}.")
    if isinstance(kind, tuple):
        if str(value).lower() in kind:
            return str(value).lower()
        raise RunError(f"{flag(name)} must be one of {', '.join(kind)}, not {value!r}.")
    if isinstance(value, Integral if kind is int else Real) and least <= value < 2**63:  # type: ignore[operator]
        return kind(value)
    number = "whole number" if kind is int else "number"
    raise RunError(f"{flag(name)} must be a {number} of {least} or more, not {value!r}.")


def has_two_labels(data: Splits) -> bool:
    labels = [part.labels for part in (data.train, data.validation, data.test)]
    return len(np.unique(np.concatenate(labels))) == 2


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
