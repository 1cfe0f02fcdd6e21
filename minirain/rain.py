"""Rain: Algorithms 1 and 2 of Liu, Pi, Liu and Tang, "New Optimization Mechanism: Rain" (2021).

N sub-models train side by side. At a fixed interval they gather: each becomes a copy of the one
with the lowest training loss. Their different dropout masks then send them apart again.

Its near relatives are population-based training (Jaderberg and others, 2017) and Leader SGD (Teng
and others, 2019). gathering.py has other rules.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from minirain import nn
from minirain.autograd import Tensor
from minirain.optim.base import takes_closure
from minirain.training import Progress, Run, SubModel, Trainer, leader
from minirain.training.checks import require_counts

GatheringRule = Callable[[list[SubModel], int], int]


def train_step(
    model: nn.Module, optimizer: Any, loss_function: Callable[..., Any], *inputs: Any, labels: Any
) -> Tensor:
    """What each sub-model does with each batch."""

    def loss_and_gradients() -> Tensor:
        loss = loss_function(model(*inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        return loss

    loss = loss_and_gradients()
    if takes_closure(optimizer):  # as SAM and L-BFGS do, to try other weights
        optimizer.step(closure=loss_and_gradients)
    else:
        optimizer.step()
    return loss


def copy_winner(sub_models: list[SubModel], number: int) -> int:
    """The paper's gathering rule. A rule is told how many gathers came before, and says who won."""
    winner = leader(sub_models)  # Algorithm 1, line 11
    for i, other in enumerate(sub_models):
        if i != winner:
            other.copy_from(sub_models[winner])  # Algorithm 2: the model, and its optimizer
    return winner


@dataclass
class Rain:
    """Train `n_models` sub-models, each one built by `make(seed) -> (model, optimizer)`.

    With `n_models=1` this is plain training. docs/rain.md describes every setting.
    """

    make: Callable[[int], tuple[nn.Module, Any]]
    n_models: int = 5
    interval: int | Literal["auto"] | None = "auto"  # between gathers; None for never
    unit: Literal["epochs", "steps"] = "epochs"
    rule: GatheringRule = copy_winner
    loss: Callable[..., Any] = nn.mse_loss
    metric: Callable[..., Any] | None = None  # lower is better
    same_batches: bool = True
    seed: int = 0
    device: str = "cpu"
    n_jobs: int | None = None
    replay: bool | None = None
    split_rows: bool = False  # each sub-model takes its share of an epoch's rows, not all of them

    def fit(
        self,
        train: Any,
        validation: Any = None,
        epochs: int = 100,
        batch_size: int | None = 128,
        patience: int | None = None,
        on_epoch: Callable[[Run], Any] | None = None,
        resume: Mapping[str, Any] | None = None,
        progress: bool = False,
    ) -> Run:
        """Algorithm 1. The data are tuples `(*inputs, labels)` of arrays, or Datasets."""
        require_counts(epochs=epochs, batch_size=batch_size, patience=patience)
        trainer = Trainer(self, train, validation, batch_size)
        run = trainer.begin(resume)

        with trainer, Progress(self, run, epochs, progress) as shown:
            while run.epoch < epochs and not run.should_stop(patience):
                for stretch in trainer.stretches(run.epoch):  # the epoch, cut at each gather
                    trainer.train(train_step, run.sub_models, stretch)  # each one, on each batch
                    if stretch.ends_epoch:
                        losses = trainer.epoch_losses(run.sub_models)
                        run.record_epoch(losses, trainer.candidates(run.sub_models))
                    if stretch.ends_in_gather and run.has_survivor():
                        winner = self.rule(run.sub_models, len(run.history.gathers))
                        run.record_gather(winner, stretch.steps_done, trainer.steps)
                shown.update()
                if on_epoch and not run.diverged:
                    on_epoch(run)
        return run.finish()
