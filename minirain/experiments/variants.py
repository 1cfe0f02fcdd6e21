"""The ways of training that are compared: plain, the paper's Rain, controls and other rules."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from minirain.experiments.settings import INTERVAL, N_MODELS
from minirain.gathering import move_to_mean
from minirain.training import Run


@dataclass(frozen=True)
class Variant:
    name: str
    label: str
    n_models: int = N_MODELS
    rain: dict[str, Any] = field(default_factory=dict)  # further settings of Rain
    length: int = 1  # times the usual number of epochs
    dropout: bool = True
    after_epoch: Callable[[Run, Any], None] | None = None  # given the run and its Job

    @property
    def work(self) -> int:
        """In steps, as a multiple of plain training."""
        return self.n_models * self.length

    @property
    def settings(self) -> dict[str, Any]:
        return {"n_models": self.n_models, "interval": INTERVAL} | self.rain


def decay_linearly(run: Run, job: Any) -> None:
    for sub in run.sub_models:
        sub.optimizer.lr = job.lr * (1 - run.epoch / job.epochs)


VARIANTS = {
    variant.name: variant
    for variant in (
        Variant("plain", "plain", n_models=1),
        Variant("rain", "Rain (the paper's rule)"),
        Variant("apart", f"best of {N_MODELS}, never gathered", rain={"interval": None}),
        Variant("longer", f"one model, {N_MODELS}× the steps", n_models=1, length=N_MODELS),
        Variant("decay", "one model, decaying rate", n_models=1, after_epoch=decay_linearly),
        Variant("mean", "Rain, moving to the mean", rain={"rule": move_to_mean}),
    )
}
