"""A run in progress, which is also its result: sub-models, history and the best model."""

import json
import math
import warnings
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from minirain.backend import to_device
from minirain.nn import Module
from minirain.training.history import Gather, History
from minirain.training.sub_model import SubModel, leader


class Diverged(ArithmeticError):
    """Training diverged before there was any model to keep."""


class Run:
    """`model` is the best so far: on validation, or by training loss if there is none."""

    model: Module

    def __init__(self, sub_models: list[SubModel]) -> None:
        self.sub_models = sub_models
        self.history = History()
        self.best_epoch, self.best_score = 0, math.inf
        self.diverged = False
        self.stopped: str | None = None  # why the run ended early, if it did

    @property
    def epoch(self) -> int:
        """How many epochs are done."""
        return len(self.history.losses)

    def has_survivor(self) -> bool:
        return not self.diverged and any(sub.is_finite() for sub in self.sub_models)

    def record_epoch(self, batch_sizes: np.ndarray) -> None:
        subs = self.sub_models
        losses = [float(np.average(sub.step_losses, weights=batch_sizes)) for sub in subs]
        scores = [sub.score for sub in subs if sub.score is not None]
        merits = dict(zip(subs, scores or losses, strict=True))
        try:
            best = subs[leader(subs, key=merits.get)]
        except ValueError:
            self.diverged = True
            return
        self.history.losses.append(losses)
        self.history.scores += [scores] if scores else []
        if merits[best] < self.best_score:
            self._keep(best.model)
            self.best_epoch, self.best_score = self.epoch, merits[best]

    def _keep(self, model: Module) -> None:
        if self.best_epoch:
            self.model.load_state_dict(model.live_state())
        else:
            self.model = deepcopy(model).eval()

    def record_gather(self, winner: int, step: int, steps_per_epoch: int) -> None:
        if winner not in range(len(self.sub_models)):
            raise ValueError(f"A gathering rule must return the winner's index, not {winner!r}.")
        self.history.gathers.append(Gather(step / steps_per_epoch, step, int(winner)))

    def should_stop(self, patience: int | None) -> bool:
        if self.diverged:
            self.stopped = (
                f"Training diverged in epoch {self.epoch + 1}: no sub-model has a finite loss, "
                "parameters and validation metric. The usual cause is too high a learning rate."
            )
        elif patience and self.epoch - self.best_epoch >= patience:
            self.stopped = f"Stopped early: no gain since epoch {self.best_epoch}."
        return self.stopped is not None

    def finish(self) -> "Run":
        if not self.best_epoch:
            raise Diverged(self.stopped or "No epoch ended with a finite loss.")
        if self.diverged:
            warnings.warn(f"{self.stopped} Kept epoch {self.best_epoch}'s model.", stacklevel=3)
        if self._never_parted():
            warnings.warn(
                "The sub-models never parted after the first gather, so Rain only repeated one "
                "model's work. They need randomness of their own: dropout, with another seed "
                "for each, or same_batches=False.",
                stacklevel=3,
            )
        return self

    def _never_parted(self) -> bool:
        first = math.ceil(self.history.gathers[0].epoch) if self.history.gathers else self.epoch
        since = np.array(self.history.losses[first:])
        # A GPU's rounding differs from one sub-model to the next.
        rtol = 1e-5 if self.model.parameters()[0].device == "cuda" else 0
        return since.size > 0 and np.allclose(since, since[:, :1], rtol=rtol, atol=0)

    def state_dict(self) -> dict[str, np.ndarray]:
        """All that `fit(resume=...)` needs, as plain NumPy arrays."""
        state = {
            f"{prefix}/{name}": to_device(value, "cpu")
            for prefix, part in self._parts().items()
            for name, value in part.state_dict().items()
        }
        for i, sub in enumerate(self.sub_models):
            state[f"step_losses/{i}"] = sub.step_losses.copy()
            state |= {f"notes{i}/{k}": to_device(x, "cpu").copy() for k, x in sub.notes.items()}
        record = {
            "history": vars(self.history),
            "best": [self.best_epoch, self.best_score],
            "scores": [sub.score for sub in self.sub_models],
            "generators": [rng.bit_generator.state for rng in self._generators()],
        }
        text = json.dumps(record, default=np.ndarray.tolist)
        return state | {"record": np.frombuffer(text.encode(), np.uint8)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        record = json.loads(state["record"].tobytes())
        if [sub.step_losses.shape for sub in self.sub_models] != [
            state[f"step_losses/{i}"].shape for i in range(len(record["scores"]))
        ]:
            raise ValueError("This state is from a run with other sub-models, rows or batches.")
        self._keep(self.sub_models[0].model)
        self.best_epoch, self.best_score = record["best"]
        self.history = History(**record["history"])
        self.history.gathers = [Gather(*gather) for gather in self.history.gathers]
        for prefix, part in self._parts().items():
            part.load_state_dict(under(f"{prefix}/", state))
        for i, sub in enumerate(self.sub_models):
            sub.step_losses[:], sub.score = state[f"step_losses/{i}"], record["scores"][i]
            device, notes = sub.parameters[0].device, under(f"notes{i}/", state)
            sub.notes = {name: to_device(x, device).copy() for name, x in notes.items()}
        for rng, rng_state in zip(self._generators(), record["generators"], strict=True):
            rng.bit_generator.state = rng_state

    def _parts(self) -> dict[str, Any]:
        parts = {"best": self.model}
        for i, sub in enumerate(self.sub_models):
            parts |= {f"model{i}": sub.model, f"optimizer{i}": sub.optimizer}
        return parts

    def _generators(self) -> list[np.random.Generator]:
        parts = [part for sub in self.sub_models for part in (sub.model, sub.optimizer)]
        return [
            rng
            for part in parts
            if hasattr(part, "find")
            for rng in part.find(lambda value: isinstance(value, np.random.Generator)).values()
        ]


def under(prefix: str, state: Mapping[str, Any]) -> dict[str, Any]:
    """The entries whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)}
