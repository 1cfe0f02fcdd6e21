import json
import re

import joblib
import numpy as np
import pytest

from minirain import demo
from minirain.cli import main
from minirain.data import load, synthetic
from minirain.experiments import showcase
from minirain.experiments.jobs import Cell, Job
from minirain.experiments.runner import Runner
from minirain.experiments.settings import Size, build, shrink
from minirain.experiments.study import Study, cells_of
from minirain.experiments.variants import VARIANTS

TINY = Size(dim=4, hidden=(8,), batch_size=128, epochs=6, sweep_epochs=2)


@pytest.fixture
def command(tmp_path):
    rows = synthetic(400).train
    lines = (
        f"{label} " + " ".join(f"{i}:1" for i in ids)
        for ids, label in zip(*rows.arrays, strict=True)
    )
    (tmp_path / "my_data[1].libfm").write_text("\n".join(lines))
    return [
        *(
            "reproduce",
            "--data",
            str(tmp_path / "my_data[1].libfm"),
            "--out",
            str(tmp_path / "out"),
        ),
        *("--quick", "--epochs", "6", "--sweep-epochs", "2", "--jobs", "1"),
        *("--models", "fm", "--optimizers", "sgd", "--rates", "0.001,0.05,1e30"),
    ]


def stored(folder, **settings):
    results = [json.loads(path.read_text()) for path in sorted(folder.glob("runs/*.json"))]
    return [result for result in results if settings.items() <= result["settings"].items()]


def test_the_report_has_what_the_histories_say(command, tmp_path, capsys):
    assert main(command) == 0
    assert "Estimated time" in capsys.readouterr().err
    out = tmp_path / "out"
    report = (out / "report.md").read_text(encoding="utf-8")

    sweep = {r["settings"]["lr"]: r for r in stored(out, epochs=2)}
    assert sweep[1e30]["diverged"] and "diverged" in report
    best = min([0.001, 0.05], key=lambda lr: sweep[lr]["validation_rmse"])
    assert {r["settings"]["lr"] for r in stored(out, epochs=6)} == {best}

    def lowest(variant, seed):
        return min(stored(out, epochs=6, variant=variant, seed=seed)[0]["train_loss"])

    gains = [100 * (1 - lowest("rain", seed) / lowest("plain", seed)) for seed in (0, 1)]
    assert f"{np.mean(gains):.1f} ± {np.std(gains, ddof=1):.1f}" in report
    assert "6ACC" in report and "100ACC" not in report and "quick" in report
    assert len(stored(out, variant="longer")[0]["train_loss"]) == 30
    assert "data[1]" not in report  # Markdown would act on it
    images = re.findall(r"\]\((\S+\.png)\)", report)
    assert len(images) == 4
    assert all((out / name).read_bytes().startswith(b"\x89PNG") for name in images)


def test_only_unfinished_runs_are_repeated(command, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("minirain.experiments.reproduce.write_report", lambda *_: "")
    command += ["--variants", "rain"]
    main(command)
    (lost, *_) = (tmp_path / "out" / "runs").glob("*-rain-*")
    before = json.loads(lost.read_text())
    lost.unlink()
    ran, run = [], Job.run
    monkeypatch.setattr(Job, "run", lambda job, *rest: ran.append(job.name) or run(job, *rest))
    main(command)
    assert ran == [lost.stem]
    assert json.loads(lost.read_text())["history"] == before["history"]

    for text, cause in (("{", "damaged"), ('{"format": 99}', "newer")):
        lost.write_text(text)
        assert main(command) == 1
        assert cause in capsys.readouterr().err


@pytest.mark.parametrize("flags", ["--rates adma=0.1", "--rates -1", "--rates x", "--seeds 0"])
def test_bad_flags_are_refused(command, flags):
    with pytest.raises(SystemExit, match="2"):
        main(command + flags.split())


def test_a_cell_in_which_every_rate_diverges_is_a_result(command, tmp_path):
    assert main([*command, "--rates", "1e30,1e31"]) == 0
    assert "| FM | SGD | diverged" in (tmp_path / "out" / "report.md").read_text(encoding="utf-8")


def test_other_data_or_settings_are_other_jobs():
    cells = [
        Cell(synthetic(100), "fm", "sgd", TINY),
        Cell(synthetic(100, seed=1), "fm", "sgd", TINY),
        Cell(synthetic(100), "fm", "sgd", TINY, as_printed=True),
        Cell(synthetic(100), "fm", "sgd", Size(dim=5, batch_size=128)),
    ]
    assert len({Job(cell, lr, 3).name for cell in cells for lr in (0.1, 0.2)}) == 8


def test_as_printed_takes_the_paper_at_its_word():
    model, adam = build("fm", "adam", 0.1, synthetic(100), TINY, 0, as_printed=True)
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
    (cell,) = cells_of(load(table, target="price"), TINY, ["fm"], ["sgd"])
    assert np.unique(cell.data.train.labels).tolist() == [-1, -0.5, 1]


def test_a_sweep_on_a_cluster_equals_one_in_this_process():
    distributed = pytest.importorskip("dask.distributed")
    cells = cells_of(synthetic(400), TINY, ["fm", "deep-crossing"], ["adam"])

    def outcome(runner):
        candidates = dict.fromkeys(cells, (0.001, 0.01))
        study = Study(cells, [VARIANTS["rain"]], 1, candidates).run(runner)
        return study.sweeps, [study.values(cell, "rain", "history") for cell in cells]

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        on_cluster = outcome(Runner())
    assert on_cluster == outcome(Runner(n_jobs=1))


def test_the_demo_prints_every_cell_in_ascii_and_saves_its_figure(
    device, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(showcase, "SYNTHETIC", Size(4, (8,), 128, 300, epochs=6, sweep_epochs=1))
    assert demo.main(["--out", str(tmp_path), "--device", device]) == 0
    printed, remarks = capsys.readouterr()
    assert (printed + remarks).isascii()
    assert "6ACC" in printed and "synthetic" in printed
    assert len(re.findall(r"^(FM|Deep Crossing) +\w+ +[\d.]+( +-?[\d.]+){8}$", printed, re.M)) == 10
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
