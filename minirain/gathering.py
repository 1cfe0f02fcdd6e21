"""Gathering rules other than the paper's. docs/reproduction.md measures and credits them."""

from minirain import nn
from minirain.training import SubModel, leader


def move_to_mean(sub_models: list[SubModel], number: int) -> int:
    """Move every sub-model to the mean of them all, where their noise partly cancels.

    This is local SGD (Stich, 2019), with the optimizer's state averaged too.
    """
    return move_past_mean(sub_models, number, momentum=0)


def move_past_mean(sub_models: list[SubModel], number: int, momentum: float | None = None) -> int:
    """Move to the mean, and then on by `momentum` times the way it has come since the last gather.

    This is Nesterov momentum on the averaged update, as in blockwise model-update filtering (Chen
    and Huo, 2016) and DiLoCo (Douillard and others, 2023). SlowMo (Wang and others, 2020) is close.
    """
    winner = leader(sub_models)
    best, notes = sub_models[winner], sub_models[0].notes
    momentum = default_momentum(best) if momentum is None else momentum

    if number > 0 or best.share < 1:  # the mean of unrelated initialisations is useless
        best.set_to_mean([sub for sub in sub_models if sub.is_finite()])
    if momentum:
        for i, p in enumerate(best.parameters):
            mean = p.data.copy()
            p.data += momentum * (mean - notes.get(f"mean {i}", mean))
            notes[f"mean {i}"] = mean
    for other in sub_models:
        if other is not best:
            other.copy_from(best)
    return winner


def default_momentum(sub: SubModel) -> float:
    if sub.share == 1:  # every sub-model takes all the rows
        return 0.7
    if any(isinstance(layer, nn.BatchNorm) for layer in sub.model.modules()):
        return 0.5  # such networks learned more slowly with more
    # The mean of N shares goes 1/N as far as one model would. Momentum N/(N + 1) multiplies that
    # by N + 1: a little more than was lost, which the mean's lower noise allows.
    return 1 / (1 + sub.share)
