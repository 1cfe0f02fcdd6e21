"""Replayed CUDA graphs against eager training, and what is never replayed unasked."""

import numpy as np
import pytest
from core_support import (
    OPTIMIZERS,
    assert_same_run,
    close,
    dense_rows,
    maker,
    normal,
    sparse_rows,
)

from minirain import FM, Rain, nn, optim
from minirain.backend import array_module, cuda_graphs, matmul, to_device
from minirain.data import Dataset
from minirain.rain import copy_winner
from minirain.training import SubModel, make_sub_models
from minirain.training.replay import is_known_safe

TRAIN, VALIDATION = sparse_rows(75), sparse_rows(20, seed=1)


@pytest.fixture
def recordings(cuda, monkeypatch):
    """The steps that have been recorded so far."""
    steps, record = [], cuda_graphs.Lane.record

    def counted(lane, step):
        steps.append(step.__name__)
        return record(lane, step)

    monkeypatch.setattr(cuda_graphs.Lane, "record", counted)
    return steps


def copy_and_scale_rates(sub_models, number):
    winner = copy_winner(sub_models, number)
    for sub, factor in zip(sub_models, (0.5, 1.5), strict=True):
        sub.optimizer.lr *= factor
    return winner


def fit(make, data=(TRAIN, VALIDATION), device="cuda", **settings):
    """Ten steps to an epoch, the last one short, and a gather in the middle of the second."""
    rain = Rain(make, 2, 15, "steps", copy_and_scale_rates, device=device, **settings)
    return rain.fit(*data, epochs=3, batch_size=8)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("kind", ["fm", "deep"])
def test_replay_equals_eager_across_a_gather_and_a_new_rate(recordings, kind, optimizer):
    if kind == "deep":
        pytest.importorskip("nvmath")
    eager = fit(maker(kind, optimizer), replay=False)
    assert not recordings
    replayed = fit(maker(kind, optimizer))
    assert len(recordings) == 2 * 4
    assert_same_run(replayed, eager, 1e-8)
    assert [repr(sub.optimizer.t) for sub in replayed.sub_models] == ["30", "30"]


@pytest.mark.parametrize("kind", ["fm", "deep", "residual"])
@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-8), (np.float32, 1e-3)])
def test_replay_equals_the_cpu(recordings, kind, dtype, tolerance):
    def make(seed):
        model, optimizer = maker(kind, optim.SGDM, dropout=0, lr=0.003)(seed)
        return model.astype(dtype), optimizer

    pytest.importorskip("nvmath")
    data = (TRAIN[0].astype(np.int32), 1 + 0.1 * normal(75, 3), TRAIN[1]), None
    runs = [fit(make, data, device, same_batches=False) for device in ("cuda", "cpu")]
    assert recordings
    assert_same_run(*runs, tolerance)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("m, k, n", [(2, 3, 4), (1, 3, 4), (2, 1, 4), (2, 3, 1)])
def test_a_recorded_product_takes_any_layout(cuda, dtype, m, k, n):
    def layouts(rows, columns):
        wide = to_device(normal(rows, 2 * columns).astype(dtype), cuda)
        return wide[:, ::2], wide[:, :columns].copy(), wide[:, columns:].T.copy().T

    pytest.importorskip("nvmath")
    pairs = [(a, b) for a in layouts(m, k) for b in layouts(k, n)]
    products = array_module(pairs[0][0]).zeros((len(pairs), m, n))

    def step():
        for product, (a, b) in zip(products, pairs, strict=True):
            product += matmul(a, b)

    (lane,) = cuda_graphs.lanes(1)
    graph = lane.record(step)
    graph.launch(lane.stream)
    lane.stream.synchronize()
    for product, (a, b) in zip(products, pairs, strict=True):
        close(product, 2 * (a @ b), 20 * np.finfo(dtype).eps)


class Fading(FM):
    """Changes a Python number at every step, which a graph would freeze."""

    def forward(self, ids):
        self.dropout.p *= 0.9
        return super().forward(ids)


class WarmUp(optim.SGD):
    def rule(self, theta, g):
        return theta - self.lr * g * (0.1 if self.t < 3 else 1)


def own_model(seed):
    model = Fading(30, 4).astype(np.float64)
    return model, optim.SGD(model.parameters(), 0.1)


def own_layer(seed):
    model, optimizer = maker("deep")(seed)
    model.layers.append(lambda x: x.tanh())
    return model, optimizer


def patched_optimizer(seed):
    model, optimizer = maker(optimizer=optim.SGD)(seed)
    optimizer.rule = lambda theta, g: theta - g / (10 + optimizer.t)
    return model, optimizer


OWN_CODE = [
    (own_model, nn.mse_loss),
    (own_layer, nn.mse_loss),
    (maker(optimizer=WarmUp), nn.mse_loss),
    (patched_optimizer, nn.mse_loss),
    (maker(), lambda predictions, labels: (predictions - labels).abs().mean()),
]


@pytest.mark.parametrize("make, loss", OWN_CODE)
def test_a_users_own_code_is_not_known_to_be_safe(make, loss):
    assert not is_known_safe(*make_sub_models(make, 1, 0, "cpu", 1), loss)


@pytest.mark.parametrize("make, loss", OWN_CODE)
def test_a_users_own_code_trains_eagerly_by_default(recordings, make, loss):
    assert fit(make, loss=loss).epoch == 3 and not recordings


@pytest.mark.parametrize("has_nvmath", [True, False])
def test_the_built_in_models_are_safe_if_their_products_can_be_recorded(monkeypatch, has_nvmath):
    monkeypatch.setattr(cuda_graphs, "can_capture_products", has_nvmath)
    models = [maker(kind)(0)[0] for kind in ("fm", "deep", "residual")] + [nn.BatchNorm(2)]
    for optimizer in OPTIMIZERS:
        subs = [SubModel(model, optimizer(model.parameters(), 1), np.zeros(1)) for model in models]
        assert [is_known_safe(sub, nn.mse_loss) for sub in subs] == [True] + [has_nvmath] * 3


def test_no_gradient_outlives_its_step_even_outside_the_optimizer():
    model = FM(2, 2)
    sub = SubModel(model, optim.SGD([model.bias], 1), np.zeros(1))
    sub.step(nn.mse_loss, Dataset([[0, 1]], [1.0]), np.array([0]))
    assert [p.grad for p in model.parameters()] == [None] * 3


def test_a_users_own_code_is_replayed_when_asked(recordings):
    class Decaying(optim.Optimizer):
        def rule(self, theta, g):
            return theta - self.lr / np.sqrt(self.t) * g

    def make(seed):
        model = nn.Sequential(nn.Linear(3, 4), lambda x: x.tanh(), nn.Linear(4, 1))
        return model.astype(np.float64), Decaying(model.parameters(), 0.05)

    pytest.importorskip("nvmath")
    runs = [fit(make, (dense_rows(75), None), replay=replay) for replay in (True, False)]
    assert recordings
    assert_same_run(*runs, 1e-8)


def test_a_step_that_cannot_be_recorded_says_so_and_leaves_the_gpu_usable(recordings):
    with pytest.raises(RuntimeError, match="replay=False"):
        fit(maker(optimizer=WarmUp), replay=True)
    assert_same_run(fit(maker()), fit(maker(), replay=False), 1e-8)
