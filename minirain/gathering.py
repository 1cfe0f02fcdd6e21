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
