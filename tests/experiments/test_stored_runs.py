"""A stored run is reused while nothing has changed, and never after."""

import importlib
import json
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial, update_wrapper
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from minirain import FM, optim
from minirain.data import synthetic
from minirain.experiments import Method, compare, identity, read_result
from minirain.runs import RunError

DATA = synthetic(200)
SGD = Method(partial(FM, DATA.n_features, 2), optim.SGD, [0.05])
FORMAT_1 = Path(__file__).parent / "format_1"
USERS_CODE = """
from functools import cache, partial
import numpy as np
from minirain import FM, optim
from minirain.experiments import Method
from minirain.rain import copy_winner

FACTOR, TABLE, NAMES = 0.11, np.array([0.12]), {"a", "b", "c", "d"}

@cache
def helper(x=0.13):
    return x * 0.14 * len(NAMES)

class Base(optim.Optimizer):
    scale = 0.15
    @property
    def step_size(self):
        return self.lr * 0.16

class Own(Base):
    def rule(self, theta, g):
        return theta - self.step_size * self.scale * g

def slowing(by):
    def rule(subs, number):
        for sub in subs:
            sub.optimizer.lr *= by * (lambda: FACTOR)() * float(TABLE[0]) * helper() * 0.17
        return copy_winner(subs, number)
    return rule

model = partial(FM, 1340, 2, dropout=0.18)
method = Method(model, Own, [0.1], n_models=2, rain={"rule": slowing(0.19), "interval": 1})
"""


@pytest.fixture
def run(tmp_path):
    def run(method=SGD, data=DATA, **options):
        options = {"work": 2, "seeds": 1, "n_jobs": 1, "folder": tmp_path} | options
        return compare({"a": method}, data, **options)["a"]

    return run


def users_method(code=USERS_CODE):
    namespace = {"__name__": "notebook"}
    exec(code, namespace)
    return namespace["method"]


def test_only_what_is_missing_runs(run, trained):
    first = run(seeds=2)
    assert run(seeds=2).results == first.results and len(trained) == 2
    run(seeds=3)
    assert [trial.seed for trial in trained] == [0, 1, 2]


@pytest.mark.parametrize("number", [f"0.1{i}" for i in range(1, 10)])
def test_any_edit_to_the_users_code_runs_again(run, trained, number):
    run(users_method())
    run(users_method("# A comment is no edit.\n" + USERS_CODE))
    assert len(trained) == 1
    run(users_method(USERS_CODE.replace(number, "0.5")))
    assert len(trained) == 2


def test_other_data_settings_or_library_code_run_again(run, trained, monkeypatch):
    run()
    run(data=replace(DATA, test=DATA.validation))
    run(batch_size=7)
    run(metric=lambda predictions, labels: 1.0)
    run(replace(SGD, schedule=optim.cosine))
    monkeypatch.setattr(optim.SGD, "rule", lambda self, theta, g: theta)
    run()
    monkeypatch.setattr(identity, "_own_source", lambda: "another version")
    run()
    assert len(trained) == 7


@pytest.mark.parametrize("inside", [False, True])
def test_an_edit_to_a_module_that_the_code_imports_is_seen(monkeypatch, inside):
    helpers = ModuleType("helpers")
    monkeypatch.setitem(sys.modules, "helpers", helpers)
    lines = (
        ["def method():", "    import helpers"] if inside else ["import helpers", "def method():"]
    )
    function, digests = users_method("\n".join([*lines, "    return helpers.X"])), set()
    for helpers.X in (1, 2, 1):  # noqa: B020
        digests.add(identity.digest(function))
    assert len(digests) == 2


def test_workers_do_not_keep_a_module_from_before_an_edit(run, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "own_metric", raising=False)
    for number in (1, 22):
        (tmp_path / "own_metric.py").write_text(f"def metric(a, b): return {number}")
        module = importlib.reload(importlib.import_module("own_metric"))
        assert run(metric=module.metric, seeds=2, n_jobs=2).validation.tolist() == [number] * 2


def test_a_global_that_only_this_process_has_set_still_counts(run, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "set_metric.py").write_text("X = 1\ndef metric(a, b): return X")
    module = importlib.import_module("set_metric")
    module.X = 22
    with pytest.warns(UserWarning, match="workers can't get the same code"):
        assert run(metric=module.metric, seeds=2, n_jobs=2).validation.tolist() == [22] * 2


def test_a_notebooks_code_is_the_same_in_a_worker(run, recwarn):
    run(users_method(USERS_CODE.replace("@cache", "")), seeds=2, n_jobs=2)
    assert not [x for x in recwarn if "worker" in str(x.message)]


def test_code_that_cannot_be_sent_to_a_worker_runs_here(run):
    with pytest.warns(UserWarning, match="take turns"):
        assert np.isfinite(run(users_method(), seeds=2, n_jobs=2).validation).all()


def test_a_named_partial_counts_with_its_settings():
    named = (update_wrapper(partial(optim.cosine, final_lr=x), optim.cosine) for x in (0, 1))
    assert len(set(map(identity.digest, named))) == 2


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("package/inner.py", "from package import inner as m"),
        ("my-packages/outer.py", "import outer as m"),
        ("wave.py", "import wave as m"),
    ],
)
def test_an_edit_is_seen_wherever_the_module_is(tmp_path, file, line):
    code = "import sys; sys.path.append('my-packages')\n"
    code += f"def f():\n    {line}\n    return m.X\n"
    code += "from minirain.experiments.identity import digest; print(digest(f))"
    (tmp_path / file).parent.mkdir(exist_ok=True)
    digests = set()
    for number in (1, 22):
        (tmp_path / file).write_text(f"X = {number}")
        digests.add(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))
    assert len(digests) == 2


@pytest.mark.parametrize("lookup", ["globals()['f']", "importlib.import_module('f')"])
def test_code_that_finds_code_by_name_has_no_digest(lookup):
    with pytest.raises(identity.NoDigest, match="method uses"):
        identity.digest(users_method(f"import importlib\ndef method(): return {lookup}"))


def test_another_process_finds_the_same_digest(monkeypatch):
    code = USERS_CODE + "from minirain.experiments.identity import digest; print(digest(method))"
    digests = set()
    for hash_seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        digests.add(subprocess.check_output([sys.executable, "-c", code]))
    assert len(digests) == 1


def test_what_has_no_digest_is_not_stored(run, tmp_path):
    lock = threading.Lock()
    with pytest.warns(UserWarning, match="not stored.*lock"):
        outcome = run(replace(SGD, on_epoch=lambda run: lock.locked()))
    assert np.isfinite(outcome.validation).all() and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("text", "cause"), [("{", "damaged"), ('{"format": 99}', "newer")])
def test_a_file_that_cannot_be_read_is_named_and_kept(run, tmp_path, text, cause):
    run()
    (path,) = tmp_path.iterdir()
    path.write_text(text)
    with pytest.raises(RunError, match=cause):
        run()
    assert path.read_text() == text


def test_a_run_that_diverged_is_stored_as_such(run, trained):
    for _ in range(2):
        assert run(replace(SGD, rates=[1e30]), batch_size=7).validation.tolist() == [np.inf]
    assert len(trained) == 1


@pytest.mark.parametrize("name", ["rain", "diverged"])
def test_a_file_of_format_1_opens_whole(name):
    """minirain 0.1.0 wrote these, for a small FM on synthetic data."""
    stored, result = (
        json.loads((FORMAT_1 / f"{name}.json").read_text()),
        read_result(FORMAT_1 / f"{name}.json"),
    )
    found = vars(result) | {"format": 1, "history": vars(result.history)}
    found |= {"validation_rmse": result.validation, "test_rmse": result.test}
    found["seconds"] = result.seconds and result.seconds[-1]
    found = json.loads(json.dumps(found), parse_constant=lambda _: None)
    assert {key: found[key] for key in stored} == stored
    assert result.diverged == (name == "diverged")


def test_files_of_format_1_are_left_alone_and_not_reused(run, trained, tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    run()
    assert len(trained) == 1
    assert all((tmp_path / x.name).read_bytes() == x.read_bytes() for x in FORMAT_1.iterdir())
