"""Sub-models that share each epoch's rows between them."""

from functools import partial

import joblib
import numpy as np
import pytest
from core_support import assert_same_run, close, dense_rows, host, maker, rounding, sparse_rows

from minirain import Rain, nn, optim
from minirain.gathering import move_past_mean, move_to_mean
from minirain.training import cores, predict, rmse

TRAIN, VALIDATION = sparse_rows(203), sparse_rows(50, seed=1)
split = partial(Rain, rule=move_past_mean, split_rows=True)


def linear(seed, lr=0.1):
    model = nn.Linear(3, 1, seed=seed).astype(np.float64)
    return model, optim.SGD(model.parameters(), lr)


def test_an_epoch_takes_each_row_once_and_the_next_deals_them_anew(device):
    seen = []

    def loss(predictions, labels):
        seen.append(host(labels).tolist())
        return nn.mse_loss(predictions, labels)

    rows = np.zeros((32, 3)), np.arange(32.0)
    split(linear, 3, loss=loss, n_jobs=1, device=device).fit(rows, epochs=2, batch_size=5)
    seen = seen[-2 * 3 * 2 :]  # before these, Rain tries the loss to check its shapes
    for epoch in (seen[:6], seen[6:]):
        assert sorted(sum(epoch, [])) == list(range(32))
    assert sorted(map(sorted, seen[:6])) != sorted(map(sorted, seen[6:]))


def test_the_mean_of_one_step_on_each_share_is_one_step_on_all_the_rows(device):
    rows = dense_rows(40)
    whole = Rain(linear, 1, device=device).fit(rows, epochs=3, batch_size=None)
    shared = split(linear, 4, 1, rule=move_to_mean, device=device).fit(
        rows, epochs=3, batch_size=None
    )
    close(shared.sub_models[2].model.weight, whole.sub_models[0].model.weight)
    close(shared.model.weight, whole.model.weight)


def test_momentum_multiplies_the_means_way_by_n_plus_one():
    """At a low rate every step goes the same way, so the distance counts the steps."""
    make, rows = partial(linear, lr=1e-7), dense_rows(400)

    def last_epochs_way(rain):
        seen = []
        weights = lambda run: seen.append(run.sub_models[0].model.weight.numpy().copy())  # noqa: E731
        rain.fit(rows, epochs=8, batch_size=10, on_epoch=weights)
        return np.linalg.norm(seen[-1] - seen[-4])

    alone = last_epochs_way(Rain(make, 1))
    assert last_epochs_way(split(make, 4, 2, "steps")) == pytest.approx(alone * 5 / 4, rel=0.05)
    mean_alone = split(make, 4, 2, "steps", rule=move_to_mean)
    assert last_epochs_way(mean_alone) == pytest.approx(alone / 4, rel=0.05)


@pytest.mark.parametrize(("kind", "momentum"), [("fm", 0.8), ("deep", 0.5)])
def test_batch_norm_limits_the_default_momentum(kind, momentum):
    rules = move_past_mean, partial(move_past_mean, momentum=momentum)
    assert_same_run(*(split(maker(kind), 4, 1, rule=x).fit(TRAIN, None, 2, 10) for x in rules))


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({"n_models": 2}, [38, 75, 112, 149]),
        ({"n_models": 3}, [24, 48, 72, 96]),
        ({"n_models": 4}, [24, 48, 72]),
        ({"n_models": 2, "interval": 1}, [149]),
        ({"n_models": 2, "interval": None}, []),
    ],
)
def test_when_the_gathers_fall(settings, steps):
    run = split(maker(), **settings).fit(sparse_rows(298), epochs=1, batch_size=1)
    assert [gather.step for gather in run.history.gathers] == steps


@pytest.mark.parametrize("kind", ["fm", "deep"])
def test_the_mean_is_scored_and_kept(device, kind):
    run = split(maker(kind), 3, None, device=device).fit(TRAIN, VALIDATION, 1, 10)
    assert run.history.scores == [[run.best_score]]
    assert rmse(predict(run.model, VALIDATION[0]), VALIDATION[1]) == pytest.approx(run.best_score)
    for name, kept in run.model.state_dict().items():
        close(kept, np.mean([host(sub.model.state_dict()[name]) for sub in run.sub_models], 0))


def test_a_sub_model_that_diverges_is_left_out_of_the_mean_and_revived(device):
    def spoil(run):
        if run.epoch == 1:
            run.sub_models[0].model.bias.data[...] = np.nan

    run = split(maker(), 3, 1, device=device).fit(TRAIN, VALIDATION, 3, 10, on_epoch=spoil)
    assert np.isnan(run.history.losses[1][0]) and np.isfinite(run.history.losses[2]).all()
    assert np.isfinite(run.history.scores).all()


def test_it_resumes_to_the_unbroken_run_but_not_without_the_split(device):
    fit = partial(split(maker("deep"), 3, 1, device=device).fit, TRAIN, VALIDATION)
    assert_same_run(fit(4, 10, resume=fit(2, 10).state_dict()), fit(4, 10), rounding(device))
    full_batch = Rain(maker("deep"), 3, 1, device=device).fit(TRAIN, VALIDATION, 1, 67 * 3 + 2)
    with pytest.raises(ValueError, match="other batches"):
        fit(2, None, resume=full_batch.state_dict())


def test_a_worker_is_sent_only_its_share_and_the_run_is_the_same(monkeypatch):
    sent, spread = [], cores.spread

    def noting(function, tasks, n_jobs):
        sent.append([len(data) for _, data, *_ in tasks])
        return spread(function, tasks, n_jobs)

    def fit(n_jobs):
        return split(maker("deep"), 2, 5, "steps", n_jobs=n_jobs).fit(TRAIN, VALIDATION, 2, 10)

    serial = fit(1)
    assert_same_run(fit(2), serial)
    monkeypatch.setattr(cores, "spread", noting)
    with joblib.parallel_config("loky"):
        assert_same_run(fit(2), serial)
    assert sent == [[50, 50], [52, 51]] * 2


def test_the_default_interval_keeps_sgdm_stable():
    def make(seed):
        model, _ = linear(seed)
        return model, optim.SGDM(model.parameters(), 0.02)

    run = split(make, 5).fit(dense_rows(2000), epochs=15, batch_size=10)
    assert run.history.train_loss[-1] < 1e-6


def test_more_sub_models_than_rows_are_refused():
    with pytest.raises(ValueError, match="5 sub-models can't split 4 rows"):
        split(linear, 5).fit(dense_rows(4))
