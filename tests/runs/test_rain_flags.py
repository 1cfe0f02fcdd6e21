"""--rule and --split-rows."""

import pytest

from minirain import Rain, runs
from minirain.cli import main
from minirain.gathering import move_past_mean, move_to_mean
from minirain.rain import copy_winner
from minirain.runs.archive import read_archive, write_archive

TABLE = "shop,day,y\n" + "".join(f"s{i % 5},d{i % 7},{i % 5 + i % 3}\n" for i in range(200))


@pytest.fixture
def command(tmp_path):
    (tmp_path / "a.csv").write_text(TABLE)
    source, out = str(tmp_path / "a.csv"), str(tmp_path / "run")
    return ["train", source, "--out", out, "--target", "y", "--dim", "2", "--epochs", "3"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", (copy_winner, 5, True, False)),
        ("--rule mean", (move_to_mean, 1, False, False)),
        ("--split-rows", (move_past_mean, "auto", False, True)),
        ("--rule winner --split-rows", (copy_winner, "auto", True, True)),
        ("--rule past-mean --split-rows", (move_past_mean, "auto", False, True)),
        ("--rule past-mean --split-rows --interval 2", (move_past_mean, 2, False, True)),
    ],
)
def test_the_flags_alone_give_rain_its_defaults(command, monkeypatch, flags, expected):
    rains, fit = [], Rain.fit
    monkeypatch.setattr(Rain, "fit", lambda rain, *a, **k: rains.append(rain) or fit(rain, *a, **k))
    assert main([*command, "--sub-models", "2", *flags.split()]) == 0
    assert [(x.rule, x.interval, x.same_batches, x.split_rows) for x in rains] == [expected]


def test_a_split_run_resumes_only_as_it_began(command, capsys):
    command += ["--sub-models", "2", "--rule", "past-mean"]
    assert main([*command, "--split-rows"]) == main([*command, "--split-rows", "--resume"]) == 0
    assert main([*command, "--resume"]) == 1
    assert "--split-rows was True" in capsys.readouterr().err


def test_one_model_cannot_split_the_rows(command, capsys):
    assert main([*command, "--split-rows"]) == 1
    assert "--sub-models" in capsys.readouterr().err


def test_a_folder_from_before_these_settings_opens_and_resumes(command, tmp_path):
    main([*command, "--sub-models", "2"])
    expected = runs.load(tmp_path / "run").metrics["train_loss"]
    for path in (tmp_path / "run").glob("*.npz"):
        with read_archive(path) as (header, arrays):
            del header["settings"]["rule"], header["settings"]["split_rows"]
        write_archive(path, header, arrays)
    assert runs.load(tmp_path / "run").settings.rule == "winner"
    assert main([*command, "--sub-models", "2", "--resume"]) == 0
    assert runs.load(tmp_path / "run").metrics["train_loss"] == expected
