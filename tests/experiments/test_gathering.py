import math

import numpy as np
import pytest

from minirain import FM, Rain, nn, optim
from minirain.backend import to_device
from minirain.data import synthetic
from minirain.gathering import move_past_mean, move_to_mean
from minirain.training import SubModel


def population(device, weights, losses):
    subs = []
    for weight, loss in zip(weights, losses, strict=True):
        model = nn.Linear(1, 1, bias=False).to(device)
        subs.append(SubModel(model, optim.SGDM(model.parameters(), lr=loss), np.zeros(1), loss))
        model.weight.data[...] = weight
        subs[-1].optimizer.state[0]["m"][...] = 10 * weight
    return subs


def weights(subs):
    return [sub.model.weight.item() for sub in subs]


def test_the_first_gather_copies(device):
    subs = population(device, [1, 2, 6], [0.3, 0.1, 0.2])
    assert move_to_mean(subs, 0) == 1
    assert weights(subs) == [2, 2, 2]


def test_later_gathers_average_weights_and_state_but_not_what_diverged(device):
    subs = population(device, [1, 2, 6, math.nan], [0.3, 0.1, 0.2, 0.01])
    assert move_to_mean(subs, 1) == 1
    assert weights(subs) == [3] * 4
    assert [sub.optimizer.state[0]["m"].item() for sub in subs] == [30] * 4
    assert [sub.optimizer.lr for sub in subs] == [0.1] * 4


def test_moving_past_the_mean_by_hand(device):
    subs = population(device, [1, 2], [0.1, 0.2])
    found = []
    for number, arrived in enumerate([(1, 2), (2, 4), (6, 8)]):
        for sub, weight in zip(subs, arrived, strict=True):
            sub.model.weight.data[...] = weight
        move_past_mean(subs, number, momentum=0.5)
        found.append(weights(subs))
    assert found == [[1, 1], [3 + 0.5 * (3 - 1)] * 2, [7 + 0.5 * (7 - 3)] * 2]


def test_a_rule_with_a_memory_resumes_to_the_unbroken_result(device):
    data = synthetic(500)

    def make(seed):
        model = FM(data.n_features, 4, dropout=0, seed=seed)
        return model, optim.SGD(model.parameters(), 0.05)

    rain = Rain(make, 3, 1, rule=move_past_mean, same_batches=False, device=device)
    whole = rain.fit(data.train, epochs=5)
    resumed = rain.fit(data.train, epochs=5, resume=rain.fit(data.train, epochs=3).state_dict())
    expected, found = (to_device(run.model.factors.weight.data, "cpu") for run in (whole, resumed))
    assert found == pytest.approx(expected, abs=0 if device == "cpu" else 1e-5, rel=0)


def test_the_mean_leaves_a_users_own_arrays_alone_and_keeps_views():
    subs = population("cpu", [1, 2, 6], [0.1, 0.2, 0.3])
    tables = [np.full(4, x) for x in (1.0, 2.0, 6.0)]
    for sub, table in zip(subs, tables, strict=True):
        sub.model.table, sub.model.half, sub.model.same = table, table[:2], np.array([0.1])
        sub.model.row = sub.model.weight.data[0]
    move_to_mean(subs, 1)
    assert [table[0] for table in tables] == [1, 2, 6]
    for sub in subs:
        assert sub.model.table.tolist() == [3] * 4 and sub.model.half.base is sub.model.table
        assert sub.model.same == 0.1 and sub.model.row == sub.model.weight.item() == 3
