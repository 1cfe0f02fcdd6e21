"""The exercises whose answer is a function: operations, layers and gathering rules."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from minirain import nn, optim
from minirain.autograd import Tensor, operation
from minirain.teach.exercise import Exercise, Mistakes, Numbers
from minirain.training import SubModel

X, Y = np.random.default_rng(1).normal(0.3, 1.5, (2, 4, 3))
GRAD = np.linspace(0.5, 2, 12).reshape(4, 3)
LOSSES = (0.7, np.nan, 0.4, 0.9)  # of the sub-models that a gathering rule is given


def _function(reference: Callable[..., Any], cases: dict[str, Any], **hints: str) -> Exercise:
    def run(answer: Callable[..., Any]) -> Numbers:
        results = {label: answer(*deepcopy(inputs)) for label, inputs in cases.items()}
        if any(result is None for result in results.values()):
            raise TypeError("Your function returned nothing.")
        return {label: np.asarray(result, float) for label, result in results.items()}

    return Exercise(run, lambda m: {key: reference(m, *x) for key, x in cases.items()}, hints)


def _operation(value: np.ndarray, slopes: list[np.ndarray], *inputs: np.ndarray) -> Exercise:
    labels = ["the value", *(f"the gradient of input {i + 1}" for i in range(len(inputs)))]

    def run(answer: Callable[..., Any]) -> Numbers:
        tensors = [Tensor(x, requires_grad=True) for x in inputs]
        output = (answer if hasattr(answer, "__wrapped__") else operation(answer))(*tensors)
        output.backward(GRAD)
        return dict(zip(labels, [output.data, *(x.grad for x in tensors)], strict=True))

    def expect(mistakes: Mistakes) -> Numbers:
        grad = (1 if "no_chain" in mistakes else GRAD) * (-1 if "sign" in mistakes else 1)
        gradients = [grad * slope for slope in slopes[:: -1 if "swapped" in mistakes else 1]]
        return dict(zip(labels, [value, *gradients], strict=True))

    hints = {
        "no_chain": "the chain rule is missing. You return the slope, whatever gradient arrives.",
        "sign": "the gradient has the wrong sign.",
        "swapped": "the gradient functions are not in the order of the inputs.",
    }
    return Exercise(run, expect, hints)


def _stable_rate(mistakes: Mistakes, x: np.ndarray) -> Any:
    stretch = np.linalg.svd(x, compute_uv=False)[-1 if "flattest" in mistakes else 0]
    factor = 2.0 ** (("double" in mistakes) - ("half" in mistakes))
    return factor * (1 if "sum" in mistakes else len(x)) / stretch**2


def _dropout(mistakes: Mistakes, x: np.ndarray, kept: np.ndarray, p: float, training: bool) -> Any:
    share = 1 if "unscaled" in mistakes else p if "wrong_share" in mistakes else 1 - p
    dropped = np.where(kept != ("inverted" in mistakes), x / share, 0)
    return dropped if training or "always" in mistakes else x


def _batch_norm(mistakes: Mistakes, x: np.ndarray, weight: Any, bias: Any, eps: float) -> Any:
    axis = 1 if "rows" in mistakes else 0
    std = x.std(axis, ddof=int("unbiased" in mistakes), keepdims=True)
    divisor = std + eps if "eps_outside" in mistakes else np.hypot(std, eps**0.5)
    power = 2 if "no_root" in mistakes else 1
    return (x - x.mean(axis, keepdims=True)) / divisor**power * weight + bias


def _embedding_gradient(mistakes: Mistakes, ids: np.ndarray, grad: np.ndarray, n: int) -> Any:
    one_hot = np.eye(n)[ids]
    if "last_only" in mistakes:
        one_hot *= one_hot.cumsum(axis=0) == one_hot.sum(axis=0)
    return one_hot.T @ grad


def _pairs(mistakes: Mistakes, vectors: np.ndarray) -> Any:
    dots = vectors @ vectors.T
    total = np.triu(dots, 1).sum() + ("with_itself" in mistakes) * np.trace(dots) / 2
    return total * (2 if "twice" in mistakes else 1)


def _acc(mistakes: Mistakes, rain: list[float], plain: list[float], k: int) -> Any:
    k = len(rain) if "all_epochs" in mistakes else k
    ours, theirs = (
        curve[k - 1] if "last" in mistakes else min(curve[:k]) for curve in (rain, plain)
    )
    return (1 if "fraction" in mistakes else 100) * (1 - ours / theirs)


def _past_mean(mistakes: Mistakes, weights: np.ndarray, last_mean: Any, momentum: float) -> Any:
    mean = weights.mean(axis=0)
    start = last_mean if "short" in mistakes else mean
    return start + (-1 if "backwards" in mistakes else 1) * momentum * (mean - last_mean)


def _population() -> list[SubModel]:
    sub_models = []
    for seed, loss in enumerate(LOSSES):
        model = nn.Linear(3, 1, bias=False, seed=seed).astype(np.float64)
        optimizer = optim.SGDM(model.parameters(), lr=0.1)
        optimizer.state[0]["m"][:] = X[seed]
        sub_models.append(SubModel(model, optimizer, np.zeros(1), loss))
    return sub_models


def _arrays(sub_models: list[SubModel]) -> list[list[np.ndarray]]:
    weights = [sub.model.parameters()[0].data for sub in sub_models]
    return [weights, [sub.optimizer.state[0]["m"] for sub in sub_models]]


def _gathered(winner: int, weights: Any, momenta: Any) -> Numbers:
    return {"the winner's index": winner, "the weights": weights, "the optimizers' state": momenta}


def _run_gather(rule: Callable[..., Any]) -> Numbers:
    sub_models = _population()
    winner = rule(sub_models, 1)
    if not isinstance(winner, int | np.integer):
        raise TypeError(f"A gathering rule must return the winner's index, not {winner!r}.")
    weights, momenta = _arrays(sub_models)
    if len(set(map(id, weights + momenta))) < 2 * len(LOSSES):
        raise ValueError("Sub-models now share their arrays. Copy the values, not the objects.")
    return _gathered(int(winner), weights, momenta)


def _expect_gather(share: float, mistakes: Mistakes) -> Numbers:
    winner = 1 if "nan_wins" in mistakes else 3 if "highest" in mistakes else 2
    weights, momenta = map(np.array, _arrays(_population()))
    weights += (1 if "all_the_way" in mistakes else share) * (weights[winner] - weights)
    momenta = momenta if "state_left" in mistakes else momenta[[winner] * len(LOSSES)]
    return _gathered(winner, weights, momenta)


GATHER_HINTS = {
    "nan_wins": "a sub-model whose loss is NaN has won. It has diverged, and must never win.",
    "highest": "the highest loss has won, not the lowest.",
    "state_left": "the optimizer's state is left behind.",
    "all_the_way": "the weights jump all the way to the winner's.",
}
FUNCTION_EXERCISES = {
    "softplus": _operation(np.logaddexp(0, X), [(1 + np.tanh(X / 2)) / 2], X),
    "hypot": _operation(np.hypot(X, Y), [np.cos(np.arctan2(Y, X)), np.sin(np.arctan2(Y, X))], X, Y),
    "stable_rate": _function(
        _stable_rate,
        {"the rate for 4 rows of 3": [X], "the rate for 6 rows of 2": [Y.reshape(6, 2)]},
        flattest="you use the flattest direction, but the steepest one sets the limit.",
        double="your rate is twice the limit. Differentiating a square brings down a 2.",
        half="your rate is half the limit. A step may overshoot, if it lands no higher.",
        sum="the loss is a mean over the rows, not a sum.",
    ),
    "dropout": _function(
        _dropout,
        {"training": [X, Y > 0, 0.2, True], "evaluation": [X, Y > 0, 0.2, False]},
        unscaled="the survivors are not scaled up, so the mean is lower in training.",
        wrong_share="you scale by the chance to drop, not the chance to keep.",
        inverted="the elements marked as kept are the ones that you drop.",
        always="dropout is still on in evaluation.",
    ),
    "batch_norm": _function(
        _batch_norm,
        {"the output for 4 rows of 3": [X, Y[0], Y[1], 0.01]},
        rows="you standardise each row. Batch norm standardises each column, across the batch.",
        unbiased="the variance is divided by n − 1. Here it is divided by n.",
        eps_outside="ε is misplaced. It is outside the root, and belongs inside.",
        no_root="you divide by the variance, not by its square root.",
    ),
    "embedding_gradient": _function(
        _embedding_gradient,
        {"the gradient for ids (2, 0, 2, 4)": [np.array([2, 0, 2, 4]), X, 6]},
        last_only="an id that occurs twice gets only its last gradient, not the sum.",
    ),
    "pairs": _function(
        _pairs,
        {"the sum for 4 vectors": [X], "the sum for 2 vectors": [Y[:2]]},
        twice="each pair is counted twice.",
        with_itself="each vector is also paired with itself.",
    ),
    "acc": _function(
        _acc,
        {"3ACC of two short curves": [[0.9, 0.3, 0.45, 0.1], [0.9, 0.5, 0.6, 0.4], 3]},
        all_epochs="you look at every epoch, not at the first k.",
        last="you take the loss of epoch k, not the lowest so far.",
        fraction="the result is a fraction, not a percentage.",
    ),
    "past_mean": _function(
        _past_mean,
        {"the new weights for 4 sub-models": [X, Y[0], 0.7]},
        short="you set out from the last mean, and so stop short of the new one.",
        backwards="you move back towards the last mean, not away from it.",
    ),
    "gather": Exercise(_run_gather, partial(_expect_gather, 1), GATHER_HINTS),
    "halfway": Exercise(_run_gather, partial(_expect_gather, 0.5), GATHER_HINTS),
}
