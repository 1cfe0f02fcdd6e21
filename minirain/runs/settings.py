"""What a run can be told, what it picks when it is not told, and the model that results."""

import math
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any

from minirain import nn, optim
from minirain.data import Splits
from minirain.models import FM, MODELS, DeepCrossing

LEARNING_RATES = {"sgd": 0.02, "sgdm": 0.003, "adagrad": 0.05, "rmsprop": 0.001, "adam": 0.001}
MOST_EPOCHS = 200


class RunError(ValueError):
    """A run cannot start or go on, or its files cannot be used. The message says what to do."""


def setting(default: Any, kind: Any, meaning: str, least: int = 1) -> Any:
    """`kind` is int, float, or the names to choose from. The command line is built from these."""
    return field(default=default, metadata={"kind": kind, "meaning": meaning, "least": least})


@dataclass(frozen=True)
class Settings:
    """None stands for a default that depends on the data or on another setting."""

    model: str = setting("fm", tuple(MODELS), "the model")
    optimizer: str = setting("adagrad", tuple(optim.OPTIMIZERS), "the optimizer")
    lr: float = setting(None, float, "learning rate (default: by optimizer)", least=0)
    eps_root: float = setting(None, float, "epsilon under the root (default: by the data)", least=0)
    dim: int = setting(32, int, "embedding size")
    batch_size: int = setting(None, int, "rows in a step (default: 32 to 256, by the data's size)")
    epochs: int = setting(None, int, "run exactly this many (default: until validation stalls)")
    patience: int | None = setting(None, int, "stop after this many epochs without a gain")
    sub_models: int = setting(1, int, "Rain's sub-models; 1 is plain training, the paper has 5")
    interval: int = setting(5, int, "epochs between Rain's gathers")
    seed: int = setting(0, int, "fixes the split, the negatives and the training", least=0)

    def __post_init__(self) -> None:
        for entry in fields(self):
            value, kind = getattr(self, entry.name), entry.metadata["kind"]
            if value is None and entry.default is None:
                continue
            if isinstance(kind, tuple):
                value, wanted = str(value).lower(), f"one of {', '.join(kind)}"
                is_valid = value in kind
            else:
                least, family = entry.metadata["least"], Integral if kind is int else Real
                wanted = f"a {'whole ' * (kind is int)}number of {least} or more"
                is_valid = isinstance(value, family) and least <= value < 2**63
                value = kind(value) if is_valid else value  # a NumPy scalar would not go into JSON
            if not is_valid:
                raise RunError(f"{flag(entry.name)} must be {wanted}, not {value!r}.")
            object.__setattr__(self, entry.name, value)

    def with_defaults(self, data: Splits) -> "Settings":
        rows, optimizer = len(data.train), self.optimizer
        if self.eps_root and optimizer in ("sgd", "sgdm"):
            raise RunError(f"--eps-root is for adagrad, rmsprop and adam, not for {optimizer}.")
        batch_size = self.batch_size or min(max(32, rows // 100), 256)
        # AdaGrad's first steps have the same size however small the gradient. With few rows for
        # each pair of fields, they fill the pairs with noise; a term under the root softens them.
        pairs_per_row = math.comb(data.n_fields, 2) / rows
        soften = self.model == "fm" and optimizer == "adagrad" and pairs_per_row > 0.01
        # A small table's epoch is a few noisy steps, so wait for 500 of them; and for a gather.
        patience = max(5, min(500 * batch_size // rows, 30), self.interval * (self.sub_models > 1))
        defaults = {
            "lr": LEARNING_RATES[optimizer],
            "eps_root": float(f"{pairs_per_row:.2g}") if soften else 0.0,
            "epochs": MOST_EPOCHS,
            "patience": None if self.epochs else patience,
        }
        unset: Any = {name: x for name, x in defaults.items() if getattr(self, name) is None}
        return replace(self, batch_size=batch_size, **unset)

    def make_model(self, n_features: int, n_fields: int, seed: int) -> nn.Module:
        if self.model == "fm":
            return FM(n_features, self.dim, seed=seed)
        return DeepCrossing(n_features, n_fields, self.dim, seed=seed)

    def make_optimizer(self, model: nn.Module) -> optim.Optimizer:
        extra = {"eps_root": self.eps_root} if self.eps_root else {}
        return optim.OPTIMIZERS[self.optimizer](model.parameters(), self.lr, **extra)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
