"""Gathering rules other than the paper's. docs/reproduction.md measures them."""

from minirain.backend import is_array
from minirain.rain import copy_winner
from minirain.training import SubModel, leader


def move_to_mean(sub_models: list[SubModel], number: int) -> int:
    """Move every sub-model to the mean of them all, where their dropout noise partly cancels."""
    if number == 0:  # the mean of unrelated initialisations is useless
        return copy_winner(sub_models, number)
    winner = leader(sub_models)
    survivors = [sub for sub in sub_models if sub.is_finite()]
    for parts in ([sub.model for sub in survivors], [sub.optimizer for sub in survivors]):
        states = [part.state_dict() for part in parts]
        mean = states[survivors.index(sub_models[winner])]  # numbers, such as lr, are the winner's
        for name, value in mean.items():
            if is_array(value) and value.dtype.kind == "f":
                mean[name] = sum(state[name] for state in states) / len(states)
        parts[survivors.index(sub_models[winner])].load_state_dict(mean)
    return copy_winner(sub_models, number)


def move_past_mean(sub_models: list[SubModel], number: int, momentum: float = 0.7) -> int:
    """Move to the mean, and then on by `momentum` times the way it has come since the last gather.

    The mean's path is smoother than any one sub-model's, so it can be trusted for a longer step.
    """
    winner = move_to_mean(sub_models, number)
    last_mean = sub_models[0].notes
    for name, parameters in enumerate(zip(*(sub.parameters for sub in sub_models), strict=True)):
        mean = parameters[0].data.copy()
        onward = momentum * (mean - last_mean.get(str(name), mean))
        last_mean[str(name)] = mean
        for p in parameters:
            p.data += onward
    return winner
