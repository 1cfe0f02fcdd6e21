import numpy as np
import pytest

from minirain import runs
from minirain.data import load
from minirain.runs import linear_start
from minirain.runs.predictor import LabelScale

A, B, NOISE = np.random.default_rng(0).normal(size=(3, 200))


def fitted(data, loss):
    scale = LabelScale.fit(data.train.labels, loss)
    return linear_start.fit_linear(data, scale), scale


def outputs(weights, rows):
    ids, values = rows.inputs
    return (weights[ids] * values).sum(axis=1) + weights[-1]


@pytest.mark.parametrize(
    "a, b", [(A, A + B / 20), (np.exp(2 * A), np.exp(2 * B))], ids=["correlated", "skewed"]
)
def test_defaults_reach_a_fit_that_is_nearly_exact(tmp_path, a, b):
    for part, rows in {"train": np.s_[:], "val": np.s_[:40], "test": np.s_[40:80]}.items():
        lines = (f"{x:.6f},{z:.6f},{x - z:.6f}\n" for x, z in zip(a[rows], b[rows], strict=True))
        (tmp_path / part).write_text("a,b,y\n" + "".join(lines))
    trained = [
        runs.train(tmp_path, tmp_path / f"{start}", target="y", start=start, epochs=1)
        for start in (None, "zero")
    ]
    best, from_zero = (x.metrics["test_rmse"] / np.std(a - b) for x in trained)
    assert best < 0.01 and from_zero > 5 * best


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_penalised_gradient_is_zero(monkeypatch, loss):
    monkeypatch.setattr(linear_start, "PENALTIES", [30, 10, 10])
    kind = np.array(["x", "y", "z"])[np.arange(200) % 3]
    data = load({"a": A, "kind": kind, "y": A + (kind == "x") + NOISE > 1}, target="y")
    weights, scale = fitted(data, loss)

    z, (ids, values) = outputs(weights, data.train), data.train.inputs
    errors = (1 / (1 + np.exp(-z)) if scale.logistic else z) - scale.standardise(data.train.labels)
    gradient = np.bincount(ids.ravel(), (errors[:, None] * values).ravel())
    used = np.flatnonzero(weights[:-1])
    assert [data.encoder.features[i][1] for i in used] == ["(slope)", "x", "y", "z"]
    assert errors.sum() == pytest.approx(0, abs=1e-4)
    assert any(np.allclose(gradient[used], -x * weights[used], atol=1e-4) for x in (30, 10))


def test_columns_of_noise_get_a_large_penalty():
    columns = np.random.default_rng(1).normal(size=(100, 200))
    data = load({f"x{i}": x for i, x in enumerate(columns)} | {"y": NOISE}, target="y")
    assert outputs(fitted(data, "squared")[0], data.test).std() < 0.5


def test_a_sample_of_the_rows_and_the_commonest_features_stand_for_the_rest(monkeypatch, tmp_path):
    monkeypatch.setattr(linear_start, "MOST_ROWS", 100)
    monkeypatch.setattr(linear_start, "MOST_FEATURES", 2)
    for part in ("train", "val", "test"):  # every second row would have only one label
        rows = (f"{i % 2} {i // 4}:1 {100 + i % 2}:1\n" for i in range(200))
        (tmp_path / part).write_text("".join(rows))
    weights, _ = fitted(load(tmp_path), "logistic")
    assert np.flatnonzero(weights[:-1]).tolist() == [50, 51] and weights[51] - weights[50] > 5


def test_training_begins_at_the_linear_model(tmp_path):
    table = {"a": A, "y": A + NOISE > 1}
    data = load(table, target="y")
    model = runs.train(table, tmp_path, target="y", lr=1e-9, eps_root=1, epochs=1)
    logits = outputs(fitted(data, "logistic")[0], data.test)
    chances = model.predict_encoded(*data.test.inputs)
    assert chances == pytest.approx(1 / (1 + np.exp(-logits)), abs=0.002)


def test_the_unit_of_libfm_values_does_not_matter(tmp_path):
    rows = (f"{a - b} 0:{a / 1e4} 1:{b / 1e6}\n" for a, b in zip(A, B, strict=True))
    (tmp_path / "small.libfm").write_text("".join(rows))
    trained = runs.train(tmp_path / "small.libfm", tmp_path / "run", epochs=1)
    assert trained.metrics["test_rmse"] < 0.01


def test_of_too_many_columns_the_useful_one_is_chosen_wherever_it_stands(monkeypatch):
    monkeypatch.setattr(linear_start, "MOST_FEATURES", 1)
    data = load({"b": B, "noise": NOISE, "a": A, "y": 2 * A + B / 9}, target="y")
    (used,) = np.flatnonzero(fitted(data, "squared")[0][:-1])
    assert data.encoder.features[used] == ("a", "(slope)")
