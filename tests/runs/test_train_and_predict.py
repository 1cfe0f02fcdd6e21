import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from minirain import FM, nn, optim, runs
from minirain.cli import main
from minirain.data import synthetic
from minirain.data.splits import split_rows
from minirain.runs.predictor import LabelScale
from minirain.runs.report import auc

pytestmark = pytest.mark.usefixtures("in_empty_folder")


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    def cli(command):
        status = main(command.split())
        return status, *capsys.readouterr()

    return cli


def write(name, text):
    with open(name, "w", encoding="utf-8") as file:
        file.write(text)


def write_ratings(low=0, high=1):
    """The label is `high` exactly when the user's number is even."""
    rows = [f"{i % 10},film {i % 7},{low if i % 2 else high}\n" for i in range(300)]
    write("ratings.csv", "user,item,rating\n" + "".join(rows))


def write_ragged():
    """The label is 3 times the value of id 5, wherever in the row that is."""
    rows = [
        f"{3 * x} 5:{x} 9:1\n" if i % 2 else f"{3 * x} 8:1 2:1 5:{x}\n"
        for i, x in enumerate(np.random.default_rng(0).uniform(-1, 1, 400))
    ]
    write("ragged.libfm", "".join(rows))


def metrics_of(folder="run"):
    with open(f"{folder}/metrics.json", encoding="ascii") as file:
        return json.load(file, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def predictions_in(output):
    header, *lines = output.splitlines()
    assert header == "prediction"
    return np.array(lines, float)


TRAIN = "train ratings.csv --target rating --out run"


@pytest.mark.parametrize(
    "low, high, model", [(0, 1, "fm"), (-1, 1, "fm"), (2000, 9000, "deep-crossing")]
)
def test_predictions_and_metrics_are_on_the_users_scale(cli, low, high, model):
    write_ratings(low, high)
    assert cli(f"{TRAIN} --epochs 12 --categories user --model {model}")[0] == 0
    assert sorted(os.listdir("run")) == ["checkpoint.npz", "loss.png", "metrics.json", "model.npz"]
    predictions = predictions_in(cli("predict run ratings.csv")[1])
    labels = np.tile([high, low], 150)
    np.testing.assert_allclose(predictions, labels, atol=0.25 * (high - low))

    train, validation, test = np.split(np.random.default_rng(0).permutation(300), [210, 270])
    metrics = metrics_of()
    for name, errors in (
        ("test_rmse", (predictions - labels)[test]),
        ("validation_rmse", (predictions - labels)[validation]),
        ("mean_baseline_rmse", labels[train].mean() - labels[test]),
    ):
        assert metrics[name] == pytest.approx(np.sqrt(np.mean(errors**2)), abs=1e-5 * high)
    assert metrics["test_auc"] == 1 and len(metrics["train_loss"]) == 12
    assert metrics["positive_label"] == str(high) and metrics["settings"]["loss"] == "logistic"
    chance_of_label = 1 - abs(predictions - labels) / (high - low)
    assert metrics["test_log_loss"] == pytest.approx(-np.log(chance_of_label[test]).mean(), 1e-3)


def test_two_words_give_probabilities(cli):
    rng = np.random.default_rng(0)
    groups, chances = rng.integers(4, size=2000), np.array([0.001, 0.3, 0.7, 0.999])
    words = np.where(rng.random(2000) < chances[groups], "spam", "ham")
    write("a.csv", "from,y\n" + "".join(f"g{g},{y}\n" for g, y in zip(groups, words, strict=True)))
    assert "the positive label is 'spam'" in cli("train a.csv --target y --out run")[1]
    predictions = runs.load("run").predict({"from": ["g0", "g1", "g2", "g3"]})
    np.testing.assert_allclose(predictions, chances, atol=0.06)
    assert predictions.min() > 0 and predictions.max() < 1


def test_loss_dropout_and_hidden_are_flags(cli):
    write_ratings(2000, 9000)
    cli(f"{TRAIN} --epochs 1 --loss squared --model deep-crossing --hidden 6 3 --dropout 0.25")
    layers = runs.load("run").model.layers
    assert [x.weight.shape[0] for x in layers if isinstance(x, nn.Linear)] == [6, 3, 1]
    assert {x.p for x in layers if isinstance(x, nn.Dropout)} == {0.25}
    assert 0.1 < metrics_of()["train_loss"][0] / 3500**2 < 5


def test_an_optimizer_needs_no_table_here(monkeypatch):
    class ThreeStates(optim.Optimizer):
        def rule(self, theta, g, a, b, c):
            return theta - self.lr * g, a, b, c

    monkeypatch.setitem(optim.OPTIMIZERS, "sgd", ThreeStates)
    monkeypatch.delitem(runs.settings.LEARNING_RATES, "sgd")
    with pytest.raises(runs.RunError, match="Give one with --lr"):
        runs.Settings(optimizer="sgd")
    assert runs.memory.n_state_arrays(runs.Settings(optimizer="sgd", lr=0.1)) == 3


def test_whole_numbers_may_be_amounts_or_ids_under_any_name():
    rng = np.random.default_rng(0)
    amounts, ids = rng.integers(-200, 200, 2000), rng.integers(40, size=2000)
    label = abs(amounts) / 50 + rng.normal(size=40)[ids]
    metrics = runs.train({"id": amounts, "size": ids, "y": label}, "run", target="y").metrics
    assert metrics["test_rmse"] < 0.2 * metrics["mean_baseline_rmse"]


def test_a_new_id_is_counted_and_not_taken_for_a_huge_amount(capsys):
    ids = np.arange(400) % 40
    model = runs.train({"shop": ids, "y": ids % 3 + ids % 7 / 9}, "run", target="y", epochs=20)
    capsys.readouterr()
    near, far, *_ = model.predict({"shop": [40, 100_000, 7, None]})
    assert abs(near - far) < 0.3 and "2 of 4 rows" in capsys.readouterr().err
    assert far == pytest.approx(model.predict({"shop": [2 * 39]})[0])


def test_a_whole_amount_beyond_the_training_rows_continues_the_line():
    area = np.random.default_rng(0).integers(30, 150, 400)
    model = runs.train({"area": area, "y": 10 * area + np.arange(400) / 400}, "run", target="y")
    assert model.predict({"area": [200]}) == pytest.approx(2000, rel=0.1)


@pytest.mark.parametrize("step", [1, 1.01])
def test_a_number_beyond_the_end_of_the_line_is_counted(capsys, step):
    area = np.random.default_rng(0).choice(10_000, 400) * step
    model = runs.train({"area": area, "y": area / 7}, "run", target="y", epochs=1)
    capsys.readouterr()
    model.predict({"area": [5_000, 15_000, 99_999, None]})
    assert "1 of 4 rows" in capsys.readouterr().err


def test_defaults_match_least_squares_on_many_flags():
    rng = np.random.default_rng(0)
    flags = rng.random((600, 40)) < 0.1
    label = flags @ rng.normal(size=40) + 0.3 * rng.normal(size=600)
    table = {f"flag {i}": flags[:, i] for i in range(40)} | {"y": label}
    assert runs.train(table, "run", target="y").metrics["test_rmse"] < 0.38


@pytest.mark.parametrize("header", ["2,0,1", "1,2,0"])
def test_names_that_are_numbers_stay_names(header):
    table = {i: np.arange(60) % (3 + i) for i in range(4)}
    model = runs.train(table, "run", target=3, epochs=2)
    write("new.csv", f"{header}\n2,1,0\n")
    expected = model.predict(dict(zip(header.split(","), [[2], [1], [0]], strict=True)))
    assert model.predict("new.csv").tolist() == expected.tolist()


def test_prediction_reads_a_file_as_training_did():
    rows = "".join(
        f"Köln;{1 + i % 4}.{i:03};{1000 * (1 + i % 4) + i}\nOslo;;0\n" for i in range(99)
    )
    Path("a.csv").write_text("city;area;y\n" + rows, "cp1252")
    runs.train("a.csv", "run", target="y", decimal=",", encoding="cp1252", epochs=2)
    Path("new.csv").write_text("city,area\nKöln,1.050\n,\n\nKöln,2.125\n", "cp1252")
    model, cities = runs.load("run"), ["Köln", None, "Köln"]
    expected = model.predict({"city": cities, "area": [1050, None, 2125]})
    assert model.predict("new.csv").tolist() == expected.tolist() and len(set(expected)) == 3
    assert model.predict({"city": ["Köln"], "area": [2.125]}) != expected[2]


def test_an_id_is_the_same_however_it_is_written():
    table = np.c_[np.arange(60) % 6, np.arange(60) % 3]
    np.savetxt("a.csv", table, delimiter=",", header="user,y", comments="")
    model = runs.train("a.csv", "run", target="y", categories=["user"], epochs=2)
    write("one.csv", "user\n1\n\n2.0\n")
    assert model.predict("one.csv")[::2].tolist() == model.predict("a.csv")[1:3].tolist()


def test_without_a_header_the_label_may_be_left_out(cli):
    write("a.csv", "".join(f"{i % 5},{i % 5}.5,k{i % 3}\n" for i in range(60)))
    cli("train a.csv --target 0 --out run --epochs 2")
    write("new.csv", "0.5,k0\n1.5,k1\n")
    assert cli("predict run new.csv")[1].split() == cli("predict run a.csv")[1].split()[:3]
    write("counting.csv", "0,1,2\n")  # a row, though it looks like pandas' header
    assert len(predictions_in(cli("predict run counting.csv")[1])) == 1
    write("wide.csv", "7,7,0.5,k0\n")
    assert "has 4 columns" in cli("predict run wide.csv")[2]


@pytest.mark.parametrize("written", ["k{}", "{}"])
def test_defaults_match_least_squares_on_a_small_table_of_ids(written):
    rng = np.random.default_rng(0)
    ids = rng.integers(60, size=(600, 2)) + [0, 60]
    label = rng.normal(size=120)[ids].sum(axis=1) + 0.5 * rng.normal(size=600)
    table = {"a": [*map(written.format, ids[:, 0])], "b": [*map(written.format, ids[:, 1])]}
    table["y"] = label
    x, (train, _, test) = np.eye(120)[ids].sum(axis=1), split_rows(600, seed=0)
    errors = x[test] @ np.linalg.lstsq(x[train], label[train])[0] - label[test]
    assert (
        runs.train(table, "run", target="y").metrics["test_rmse"] < 1.1 * np.mean(errors**2) ** 0.5
    )


@pytest.mark.parametrize(
    ("labels", "bounds"),
    [
        ([1, 1, 3, 5, 5], [1, 5]),
        ([0, 0, 3, 10], [0, 20]),
        ([2, 3, 10], [0, 18]),
        ([-2, 3, 4, 4], [-8, 4]),
        ([-9, -5, -1], [-17, 0]),
        ([3, 3, 3, 7], [3, 7]),
    ],
)
def test_a_prediction_may_pass_only_an_extreme_that_one_row_has(labels, bounds):
    scale = LabelScale.fit(np.array(labels), "squared")
    assert scale.restore(np.array([-1e9, 1e9])).tolist() == bounds


def test_weight_decay_and_averaging_by_hand(device):
    model = FM(1, dim=1).to(device)
    optimizer = runs.Settings(weight_decay=0.5, averaging=0.75).with_defaults(synthetic(100))
    optimizer, kept = optimizer.make_optimizer(model), []
    for arrived in (8, 4, 3):
        model.factors.weight.data[...] = model.bias.data[...] = arrived
        with optimizer.evaluating():
            kept.append(model.factors.weight.item())
        optimizer.end_epoch()
        assert (model.factors.weight.item(), model.bias.item()) == (arrived / 2, arrived)
    assert kept == [8, 7, 6]


def test_defaults_find_the_pairs_in_a_small_log():
    rng, users = np.random.default_rng(0), np.repeat(range(40), 15)
    items = (users + 2 * np.concatenate([rng.permutation(30)[:15] for _ in range(40)])) % 60
    trained = runs.train({"user": users, "item": items}, "run", negatives=("user", "item"))
    assert trained.metrics["test_auc"] > 0.75


def test_auc_counts_pairs():
    rng = np.random.default_rng(0)
    scores, is_positive = rng.integers(5, size=50), rng.random(50) < 0.3
    wins = [(p > n) + (p == n) / 2 for p in scores[is_positive] for n in scores[~is_positive]]
    assert auc(scores, is_positive) == pytest.approx(np.mean(wins))
    assert auc(scores, np.ones(50, bool)) is None


def test_columns_match_by_name_and_unseen_ids_are_counted(cli):
    write_ratings()
    cli(f"{TRAIN} --epochs 10 --categories user")
    write("same.csv", "user,item\n7,film 1\n2,film 3\n2,\n")
    write("other.csv", "Note;ITEM;User\nx;film 1;7.0\ny;film 3;2\nz;a new film;2\n")
    _, expected, _ = cli("predict run same.csv")
    status, output, remarks = cli("predict run other.csv")
    assert (status, output) == (0, expected) and "1 of 3 rows" in remarks
    assert predictions_in(output).round().tolist() == [0, 1, 1]

    in_memory = runs.load("run").predict({"item": ["film 1", "film 3", None], "user": [7.0, 2, 2]})
    np.testing.assert_allclose(in_memory, predictions_in(output), atol=1e-7)
    write("none.csv", "user,item\n")
    assert cli("predict run none.csv")[:2] == (0, "prediction\n")
    write("short.csv", "user\n7\n")
    assert "no column 'item'" in cli("predict run short.csv")[2]


def test_fm_uses_libfm_values_and_deep_crossing_needs_fixed_fields(cli):
    write_ragged()
    cli("train ragged.libfm --out run --epochs 30 --lr 0.2")
    write("new.libfm", "9:1 5:0.5\n0 2:1 5:-0.5 8:1 77:1\n")
    _, output, remarks = cli("predict run new.libfm")
    np.testing.assert_allclose(predictions_in(output), [1.5, -1.5], atol=0.2)
    assert "1 of 2 rows" in remarks and "test_auc" not in metrics_of()

    write("shuffled.libfm", "1 0:1 1:1\n0 2:1 0:1\n" * 10)
    write("fixed.libfm", "1 0:1 1:1\n0 2:1 1:1\n" * 10)
    options = "--out deep --model deep-crossing --epochs 1"
    for source in ("ragged.libfm", "shuffled.libfm"):
        assert "needs fixed fields" in cli(f"train {source} {options}")[2]
    assert cli(f"train fixed.libfm {options}")[0] == cli("predict deep fixed.libfm")[0] == 0
    assert "needs fixed fields" in cli("predict deep ragged.libfm")[2]


def test_defaults_match_least_squares_on_a_small_wide_table():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(400, 40)) * rng.uniform(0.01, 1000, 40)
    signal = x / x.std(axis=0) @ rng.normal(size=40)
    price = 20_000 + 3000 * (signal / signal.std() + 0.3 * rng.normal(size=400))
    table = {"row": range(400), **{f"x{i}": x[:, i] for i in range(40)}, "price": price}
    metrics = runs.train(table, "run", target="price").metrics

    x, (train, _, test) = np.c_[x, np.ones(400)], split_rows(400, seed=0)
    errors = x[test] @ np.linalg.lstsq(x[train], price[train])[0] - price[test]
    assert metrics["test_rmse"] < 1.2 * np.sqrt(np.mean(errors**2))


def test_divergence_keeps_the_best_model_or_frees_the_folder(cli, monkeypatch):
    write_ratings()
    command = f"{TRAIN} --optimizer sgd --loss squared"
    status, _, remarks = cli(f"{command} --lr 1000")
    assert status == 1 and "learning rate" in remarks and os.listdir("run") == []

    write_checkpoint = runs.fit.write_archive
    optimizers = []
    make_optimizer = runs.Settings.make_optimizer

    def remember(settings, model):
        optimizers.append(make_optimizer(settings, model))
        return optimizers[-1]

    def raise_the_rate(path, header, state):
        write_checkpoint(path, header, state)
        if state:
            optimizers[-1].lr = 1000.0

    monkeypatch.setattr(runs.Settings, "make_optimizer", remember)
    monkeypatch.setattr(runs.fit, "write_archive", raise_the_rate)
    status, _, remarks = cli(command)
    assert status == 0 and "diverged in epoch 2" in remarks and "learning rate" in remarks
    assert metrics_of()["best_epoch"] == 1 and "diverged" in metrics_of()["stopped"]
    assert np.isfinite(predictions_in(cli("predict run ratings.csv")[1])).all()
    status, _, remarks = cli(f"{command} --overwrite --seed 1")
    assert status == 1 and "old run stays" in remarks and metrics_of()["settings"]["seed"] == 0


@pytest.mark.parametrize(
    "command, cause",
    [
        ("train absent.csv --target y --out run", "Cannot read absent.csv"),
        ("train ratings.csv --out run", "--target"),
        ("train synthetic --target y --out run", "for tables"),
        ("train synthetic --out ratings.csv", "is a file"),
        ("train synthetic --out ratings.csv/run", "Cannot write"),
        (f"{TRAIN} --dim 0", "--dim must be a whole number of 1 or more"),
        (f"{TRAIN} --dropout 1", "--dropout must be below 1"),
        (f"{TRAIN} --split-rows --sub-models 200", "too few to split"),
        (f"{TRAIN} --averaging 1", "--averaging must be below 1"),
        (f"{TRAIN} --model deep-crossing --weight-decay 0.1", "are for --model fm"),
        (f"{TRAIN} --model deep-crossing --start linear", "are for --model fm"),
        (f"{TRAIN} --hidden 8", "FM has no hidden layers"),
        (f"{TRAIN} --model deep-crossing --hidden 8 0", "--hidden must be"),
        ("train ratings.csv --target user --out run --loss logistic", "two labels"),
        (f"{TRAIN} --lr nan", "--lr must be"),
        (f"{TRAIN} --seed -1", "--seed must be"),
        (f"{TRAIN} --optimizer sgd --eps-root 1", "not for sgd"),
        (f"{TRAIN} --dim 1000000000000", "parameters"),
        (f"{TRAIN} --sub-models 1000000000000", "GB"),
        ("predict run ratings.csv", "There is no"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(cli, command, cause):
    write_ratings()
    status, output, remarks = cli(command)
    assert (status, output) == (1, "") and os.listdir() == ["ratings.csv"]
    assert remarks.splitlines()[-1].startswith("error: ") and cause in remarks.splitlines()[-1]


def test_reproduce_takes_the_flags_that_its_errors_advise(cli):
    rows = "".join(f"{'abc'[i % 3]};1.{100 + i};{i % 3}\n" for i in range(40))
    write("$5_$10.csv", "k;x;y\n" + rows)  # not valid as mathtext
    command = "reproduce --data $5_$10.csv --target y --out out --quick --models fm --jobs 1"
    command += " --optimizers sgd --variants rain --seeds 1 --epochs 2 --rates 0.01"
    assert "--decimal" in cli(command)[2]
    assert cli(f"{command} --decimal , --categories k --numbers x --encoding cp1252")[0] == 0


def test_a_users_text_stays_text_on_an_ascii_console():
    name = "$x^^$ \u96e8.csv"  # not valid as mathtext
    rows = "".join(f"{'ab'[i % 2]},{i % 2}\n" for i in range(20))
    write(name, "\u57ce\x1b[2J,y\n" + rows)
    done = subprocess.run(
        [sys.executable, "-m", "minirain", "train", name, "--target=y", "--out=r", "--epochs=2"],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert done.returncode == 0, done.stderr
    assert b"\\u57ce" in done.stderr and b"\x1b" not in done.stderr and b"Glyph" not in done.stderr
    assert metrics_of("r")["data"] == name
