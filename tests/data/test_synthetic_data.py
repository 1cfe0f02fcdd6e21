import numpy as np

from minirain import FM, Rain, optim
from minirain.data import load, synthetic
from minirain.training import predict, rmse


def test_it_is_seeded_skewed_and_named():
    data = synthetic()
    (ids,) = data.train.inputs
    assert ids.shape == (14_000, 10) and set(data.train.labels) == {-1, 1}
    assert (ids.max(axis=0)[:-1] < ids.min(axis=0)[1:]).all() and ids.max() < data.n_features
    counts = np.bincount(ids.ravel())
    assert (counts < 5).sum() > 300 and (counts > 100).sum() > 50
    assert np.array_equal(load("synthetic").train.inputs[0], ids)
    assert not np.array_equal(synthetic(seed=1).train.inputs[0], ids)
    assert data.summary().startswith("synthetic")


def test_an_fm_beats_the_best_linear_model_but_not_the_noise_floor():
    data = synthetic()

    def one_hot(part):
        x = np.zeros((len(part), data.n_features), np.float32)
        np.put_along_axis(x, part.inputs[0], 1, axis=1)
        return x

    x = one_hot(data.train)
    weights = np.linalg.solve(x.T @ x + 10 * np.eye(data.n_features), x.T @ data.train.labels)
    linear = rmse(one_hot(data.test) @ weights, data.test.labels, (-1, 1))

    def make(seed):
        model = FM(data.n_features, dim=16, seed=seed)
        return model, optim.AdaGrad(model.parameters(), lr=0.05)

    model = Rain(make, n_models=1).fit(data.train, data.validation, epochs=3).model
    fm = rmse(predict(model, *data.test.inputs), data.test.labels, (-1, 1))
    assert 0.2 < data.noise_floor < fm < 0.8 * linear < 0.8 * data.test.labels.std()
