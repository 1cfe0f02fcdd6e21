"""Gathering rules that were tried. Those that earned a place are in minirain.gathering."""

from copy import deepcopy
from functools import partial

import numpy as np

from minirain import nn, no_grad
from minirain.experiments.variants import Variant
from minirain.gathering import move_past_mean, move_to_mean
from minirain.rain import copy_winner
from minirain.training import leader, predict, rmse

OWN_BATCHES = {"same_batches": False}
RATE_FACTORS = (1, 0.5, 0.7, 1.4, 2)


def move_halfway(sub_models, number):
    if number == 0 or not all(sub.is_finite() for sub in sub_models):
        return copy_winner(sub_models, number)
    winner = sub_models[leader(sub_models)]
    for sub in sub_models:
        for own, best in ((sub.model, winner.model), (sub.optimizer, winner.optimizer)):
            target = best.live_state()
            for name, value in own.live_state().items():
                if isinstance(value, np.ndarray):
                    value += (target[name] - value) / 2
    return sub_models.index(winner)


def copy_best_on_validation(sub_models, number):
    winner = leader(sub_models, key=lambda sub: sub.score)
    for sub in sub_models:
        sub.copy_from(sub_models[winner])
    return winner


def with_varied_rates(rule):
    def gather(sub_models, number):
        winner = rule(sub_models, number)
        for sub, factor in zip(sub_models, RATE_FACTORS, strict=True):
            sub.optimizer.lr *= factor
        return winner

    return gather


def keep_averaged_weights(run, job):
    """Just before a gather, offer the sub-models' mean, with batch norm measured again."""
    if run.epoch % 5 != 4 or run.epoch < 5:
        return
    data, model = job.cell.data, deepcopy(run.model).train()
    states = [sub.model.live_state() for sub in run.sub_models]
    model.load_state_dict({name: np.mean([s[name] for s in states], 0) for name in states[0]})
    for layer in model.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0
        if isinstance(layer, nn.BatchNorm):
            layer.momentum = 1
    with no_grad():
        model(*data.train[:20_000].inputs)
    score = rmse(predict(model, *data.validation.inputs), data.validation.labels, (-1, 1))
    if score < run.best_score:
        run.model, run.best_score, run.best_epoch = model.eval(), score, run.epoch


def decay_linearly(run, job):
    run.sub_models[0].optimizer.lr = job.lr * (1 - run.epoch / job.epochs)


def past_the_mean(name, momentum, interval):
    settings = {"rule": partial(move_past_mean, momentum=momentum), "interval": interval}
    label = f"{momentum} past the mean, interval {interval}; own batch orders"
    return Variant(name, label, rain=settings | OWN_BATCHES)


CANDIDATES = [
    Variant("decay", "one model, decaying rate", n_models=1, after_epoch=decay_linearly),
    Variant("halfway", "halfway to the winner", rain={"rule": move_halfway}),
    Variant("validation", "copy the best on validation", rain={"rule": copy_best_on_validation}),
    Variant("rates", "copy, then vary the rates", rain={"rule": with_varied_rates(copy_winner)}),
    Variant("averaged", "copy; predict with averaged weights", after_epoch=keep_averaged_weights),
    Variant("batches", "copy; own batch orders", rain=OWN_BATCHES),
    Variant("mean-shared", "mean", rain={"rule": move_to_mean}),
    Variant("mean-rates", "mean; varied rates", rain={"rule": with_varied_rates(move_to_mean)}),
    Variant("mean-batches", "mean; own batch orders", rain={"rule": move_to_mean} | OWN_BATCHES),
    Variant(
        "mean-often",
        "mean every epoch; own batch orders",
        rain={"rule": move_to_mean, "interval": 1} | OWN_BATCHES,
    ),
    past_the_mean("overshoot", momentum=0.5, interval=5),
    past_the_mean("overshoot-0.8-5", momentum=0.8, interval=5),
    past_the_mean("overshoot-0.7-1", momentum=0.7, interval=1),
    past_the_mean("overshoot-0.9-1", momentum=0.9, interval=1),
]
