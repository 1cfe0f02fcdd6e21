"""Files of format version 1 must open in every later release. Those tests never change."""

import json

import numpy as np
import pytest

from minirain import runs
from minirain.runs import RunError

SETTINGS = {
    **{"model": "fm", "optimizer": "adagrad", "lr": 0.05, "eps_root": 0.0, "dim": 2},
    **{"batch_size": 32, "epochs": 2, "patience": None, "sub_models": 1, "interval": 5, "seed": 0},
}
HEADER = {
    "format_version": 1,
    "settings": SETTINGS,
    "n_fields": 2,
    "labels": {"mean": 100.0, "std": 10.0, "low": 0.0, "high": 200.0},
    "metrics": {},
    "columns": [
        {"kind": "categories", "name": "city", "categories": ["Oslo", "Lima"]},
        {"kind": "numbers", "name": "area", "mean": 50.0, "scale": 5.0},
    ],
}
FM_WEIGHTS = {
    "bias": [0.5],
    "linear.weight": [[1], [-1], [2]],
    "factors.weight": [[1, 0], [0, 1], [0.25, -0.5]],
}
FINGERPRINT = "e5ee73d6b9045f0a8299dfb289f2b3270f87c79239fc1557c31d7a52f40e6bb0"
ROWS = {"city": ["Oslo", "Lima"], "area": [60, 45]}
EXPECTED = [100 + 10 * (0.5 + 1 + 2 * 2 + 0.25 * 2), 100 + 10 * (0.5 - 1 - 2 + 0.5)]


def write_model(folder, weights=FM_WEIGHTS, extra=None, **changes):
    arrays = {f"weights/{name}": np.float32(x) for name, x in weights.items()} | (extra or {})
    text = json.dumps(HEADER | changes | {"arrays": list(arrays)})
    np.savez(folder / "model.npz", header=np.frombuffer(text.encode(), np.uint8), **arrays)
    return folder


def test_an_fm_for_tables(tmp_path):
    assert runs.load(write_model(tmp_path)).predict(ROWS).tolist() == EXPECTED


def test_an_fm_for_libfm(tmp_path):
    vocabulary = {
        "libfm/ids": np.int64([3, 8, 2**40]),
        "libfm/scales": np.float32([1, 1, 4]),
        "libfm/fields": np.int32([0, 0, 1]),
    }
    (tmp_path / "rows").write_text(f"0 3:1 {2**40}:8\n0 8:1 {2**40}:-4\n")
    predictor = runs.load(write_model(tmp_path, extra=vocabulary, columns=None))
    assert predictor.predict(tmp_path / "rows").tolist() == EXPECTED


def test_deep_crossing(tmp_path):
    rng = np.random.default_rng(0)
    weights = {"embedding.weight": rng.normal(size=(3, 2))}
    x = (weights["embedding.weight"][[[0, 2], [1, 2]]] * [[[1], [2]], [[1], [-1]]]).reshape(2, 4)
    for i, size in enumerate((512, 256, 128, 64)):
        w = rng.normal(size=(size, x.shape[1])) / x.shape[1] ** 0.5
        gain, shift, mean, var = rng.uniform(0.5, 1.5, (4, size))
        norm = {"weight": gain, "bias": shift, "running_mean": mean, "running_var": var}
        weights[f"layers.{4 * i}.weight"] = w
        weights |= {f"layers.{4 * i + 1}.{name}": value for name, value in norm.items()}
        x = np.maximum((x @ w.T - mean) / np.sqrt(var + 1e-5) * gain + shift, 0)
    weights |= {"layers.16.weight": np.full((1, 64), 0.01), "layers.16.bias": [0.5]}
    write_model(tmp_path, weights, settings=SETTINGS | {"model": "deep-crossing"})
    expected = 100 + 10 * (0.01 * x.sum(axis=1) + 0.5)
    np.testing.assert_allclose(runs.load(tmp_path).predict(ROWS), expected, rtol=1e-6)


def test_what_a_run_writes(tmp_path):
    for part in ("train", "validation", "test"):
        (tmp_path / part).write_text("1 3:1\n0 8:1\n")
    runs.train(tmp_path, tmp_path / "run", dim=2, epochs=2, eps_root=0)
    settings = SETTINGS | {"loss": "logistic", "dropout": None, "hidden": None}
    settings |= {"rule": "winner", "split_rows": False, "batch_size": 2}
    settings |= {"weight_decay": 0, "averaging": 0, "start": "linear"}

    with np.load(tmp_path / "run" / "model.npz") as model:
        header = json.loads(model["header"].tobytes())
    assert header.keys() == {*HEADER, "arrays", "encoding"} and header["settings"] == settings
    assert header["metrics"] == json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert header["format_version"] == header["metrics"]["format_version"] == 2

    with np.load(tmp_path / "run" / "checkpoint.npz") as checkpoint:
        header, record = (json.loads(checkpoint[name].tobytes()) for name in ("header", "record"))
    assert sorted(header.pop("arrays")) == sorted(
        [f"{part}{name}.data" for part in ("best/", "sub_model0/model.") for name in FM_WEIGHTS]
        + [f"sub_model0/optimizer.state.{i}.v" for i in range(3)]
        + ["step_losses/0", "record"]
    )
    assert header == {
        "format_version": 2,
        "began_in_version": 2,
        "settings": settings,
        "data": FINGERPRINT,
    }
    assert record.keys() == {"facts", "history", "best", "scores", "loss_limits", "states"}


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    with pytest.raises(RunError, match="version 3, from a newer minirain"):
        runs.load(write_model(tmp_path, format_version=3))


def test_damage_never_changes_a_prediction_unnoticed(tmp_path):
    path = write_model(tmp_path) / "model.npz"
    whole = path.read_bytes()
    for at in range(0, len(whole), 7):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                assert runs.load(tmp_path).predict(ROWS).tolist() == EXPECTED
            except RunError as error:
                assert "damaged" in str(error)


def test_pickles_are_not_loaded(tmp_path):
    with pytest.raises(RunError, match="damaged"):
        runs.load(write_model(tmp_path, extra={"object": np.array([{}])}))


def test_a_damaged_checkpoint_is_not_replaced(tmp_path):
    (tmp_path / "checkpoint.npz").write_bytes(b"PK\x03\x04 and no more")
    with pytest.raises(RunError, match="checkpoint.npz is damaged"):
        runs.train("synthetic", tmp_path, resume=True)
    assert (tmp_path / "checkpoint.npz").read_bytes().endswith(b"no more")
