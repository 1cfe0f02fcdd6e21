"""The ways of training that are compared: plain, the paper's Rain, controls and other rules."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from minirain.experiments.settings import INTERVAL, N_MODELS
from minirain.gathering import move_past_mean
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


def push_on_alone(run: Run, job: Any) -> None:
    """With one model there are no gathers, so apply the rule here."""
    move_past_mean(run.sub_models, run.epoch - 1)


PAST_MEAN = {"rule": move_past_mean, "interval": 1, "same_batches": False}
VARIANTS = {
    variant.name: variant
    for variant in (
        Variant("plain", "plain training", n_models=1),
        Variant("rain", "Rain, the paper's rule"),
        Variant("past-mean", "Rain, moving past the mean", rain=PAST_MEAN),
        Variant("apart", f"the best of {N_MODELS} that never gather", rain={"interval": None}),
        Variant("longer", f"one model, {N_MODELS} times the steps", n_models=1, length=N_MODELS),
        Variant("solo", "one model, moving past itself", n_models=1, after_epoch=push_on_alone),
    )
}
