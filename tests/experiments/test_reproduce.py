import re
from functools import partial

import numpy as np
import pytest

from minirain import FM, demo, optim
from minirain.cli import main
from minirain.data import load, synthetic
from minirain.experiments import Method, compare, read_result
from minirain.experiments.settings import Size, plain_methods, shrink, with_small_labels
from minirain.experiments.variants import VARIANTS

TINY = Size(dim=4, hidden=(8,), batch_size=128, rows=300, epochs=6)


@pytest.fixture
def command(tmp_path):
    rows = zip(*synthetic(400).train.arrays, strict=True)
    source = tmp_path / "my_data[1]$x_$.libfm"
    source.write_text("\n".join(f"{y} " + " ".join(f"{i}:1" for i in ids) for ids, y in rows))
    return [
        *("reproduce", "--data", str(source), "--out", str(tmp_path / "out")),
        *("--quick", "--epochs", "6", "--sweep-epochs", "2", "--jobs", "1"),
        *("--models", "fm", "--optimizers", "sgd", "--rates", "0.001,0.05,1e30"),
    ]


def stored(folder, method, **settings):
    results = map(read_result, folder.glob("runs/*.json"))
    return [
        x
        for x in results
        if settings.items() <= x.settings.items() and re.search(method, x.settings["method"])
    ]


def test_the_report_has_what_the_histories_say(command, tmp_path):
    assert main([*command, "--variants", "rain", "split"]) == 0
    out, plain = tmp_path / "out", r"^\('fm', 'sgd'\)$"
    report = (out / "report.md").read_text(encoding="utf-8")

    sweep = {x.settings["lr"]: x for x in stored(out, plain, epochs=2)}
    assert sweep[1e30].diverged and "diverged" in report
    best = min([0.001, 0.05], key=lambda lr: sweep[lr].validation)
    assert {x.settings["lr"] for x in stored(out, plain, epochs=6)} == {best}
    assert len(stored(out, "split", epochs=2)) >= 3  # it has a sweep of its own

    def lowest(method, seed):
        return min(stored(out, method, epochs=6, lr=best, seed=seed)[0].train_loss)

    gains = [100 * (1 - lowest("rain|shared", seed) / lowest(plain, seed)) for seed in (0, 1)]
    assert f"{np.mean(gains):.1f} ± {np.std(gains, ddof=1):.1f}" in report
    assert f"training loss by {np.mean(gains):.1f}%" in report.split("\n\n")[1]
    assert "| 6ACC" in report and "kACC (eq. 9) is" in report and "100ACC" not in report
    assert "data[1]" not in report  # Markdown would act on it
    images = re.findall(r"\]\((\S+\.png)\)", report)
    assert len(images) == 4
    assert all((out / name).read_bytes().startswith(b"\x89PNG") for name in images)


def test_with_a_fixed_rate_rain_runs_once_for_both_protocols(command, trained):
    assert main([*command, "--rates", "0.05", "--variants", "rain", "--seeds", "1"]) == 0
    assert [trial.method.n_models for trial in trained] == [1, 5]


@pytest.mark.parametrize("flags", ["--rates adma=0.1", "--rates -1", "--rates x", "--seeds 0"])
def test_bad_flags_are_refused(command, flags):
    with pytest.raises(SystemExit, match="2"):
        main(command + flags.split())


def test_a_cell_that_diverges_is_a_result(command, tmp_path):
    assert main([*command, "--rates", "1e30", "--variants", "rain"]) == 0
    report = (tmp_path / "out" / "report.md").read_text(encoding="utf-8")
    assert "FM, SGD. Every method diverged," in report


def test_each_control_is_what_its_name_says():
    """Without dropout, sub-models that have gathered differ only if their batches do."""
    data = synthetic(200)
    plain = Method(partial(FM, data.n_features, 2, dropout=0), optim.SGD, [0.05])
    methods = {name: variant.of(plain, 6) for name, variant in VARIANTS.items()}
    with pytest.warns(UserWarning, match="never drifted apart"):
        found = compare(methods, data, batch_size=3, seeds=1, n_jobs=1)
    histories = {name: outcome.results[0].history for name, outcome in found.outcomes.items()}
    facts = {
        name: (found[name].work, len(history.gathers), len(set(history.losses[-1])))
        for name, history in histories.items()
    }
    assert facts == {  # work, gathers, and distinct losses in the last epoch
        **dict.fromkeys(["plain", "decay", "solo"], (6, 0, 1)),
        "split": (6, 5, 2),
        "rain": (30, 1, 1),
        "apart": (30, 0, 5),
        "past-mean": (30, 6, 5),
        "longer": (30, 0, 1),
    }
    last = {name: history.train_loss[-1] for name, history in histories.items()}
    assert last["solo"] < last["plain"] < last["decay"]


def test_as_printed_takes_the_paper_at_its_word():
    (method,) = plain_methods(synthetic(100), TINY, ["fm"], ["adam"], as_printed=True).values()
    model = method.model(seed=0)
    adam = method.optimizer(model.parameters(), 0.1)
    assert (model.dropout.p, adam.betas, adam.eps, adam.eps_root) == (0.7, (0.99, 0.9), 0, 1e-8)


def test_a_smaller_size_keeps_whole_users():
    data = synthetic(5000)
    small = shrink(data, 1000)
    assert 1000 <= len(small.train) <= 1100
    users = np.unique(small.train.inputs[0][:, 0])
    for whole, part in ((data.train, small.train), (data.test, small.test)):
        assert len(part) == np.isin(whole.inputs[0][:, 0], users).sum()


def test_large_labels_are_scaled_to_suit_the_papers_rates():
    table = {"shop": ["a", "b", "c"] * 20, "price": [1000, 2000, 5000] * 20}
    data = with_small_labels(load(table, target="price"))
    assert np.unique(data.train.labels).tolist() == [-1, -0.5, 1]


class SignSGD(optim.Optimizer):
    def rule(self, theta, g):
        return theta - self.lr * np.sign(g)


def test_the_demo_shows_any_optimizer_in_ascii_with_the_work(device, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo, "SYNTHETIC", TINY)
    monkeypatch.setattr(demo, "compare", partial(compare, n_jobs=1, tuning_work=1))
    monkeypatch.setattr(demo, "OPTIMIZERS", ["signsgd"])
    monkeypatch.setitem(optim.OPTIMIZERS, "signsgd", SignSGD)
    assert demo.main(["--out", str(tmp_path), "--device", device]) == 0
    printed, remarks = capsys.readouterr()
    assert (printed + remarks).isascii()
    assert len(re.findall(r"^(FM|Deep Crossing), SignSGD( +[\d.]+){3}$", printed, re.M)) == 2
    assert re.search(r"^Work.* 6 +5 +6\nEpochs +6 +1 +6$", printed, re.M)
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
