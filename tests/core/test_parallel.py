"""Threads, processes and a cluster all give exactly the one-process run."""

import multiprocessing
import os
import threading
from functools import partial

import joblib
import numpy as np
import pytest
from core_support import assert_same_run, sparse_rows

from minirain import DeepCrossing, Rain, nn, optim

DATA = sparse_rows(300), sparse_rows(50, seed=1)


def make(seed, n_features=3000):
    """Large enough for BLAS's threads to matter, and for joblib to treat its arrays apart."""
    model = DeepCrossing(n_features, 3, 16, (256, 8), seed=seed)
    return model, optim.Adam(model.parameters(), 0.01)


def fit(make=make, **settings):
    return Rain(make, 3, 4, "steps", **settings).fit(*DATA, epochs=2, batch_size=100)


def noting_loss(folder, fatal_step, predictions, labels):
    """Notes each process that trains. One worker dies, once, in the middle of its task."""
    with (folder / str(os.getpid())).open("a") as file:
        file.write(".")
        step = file.tell()
    if step == fatal_step and multiprocessing.parent_process():
        try:
            (folder / "died").touch(exist_ok=False)
            os._exit(1)
        except FileExistsError:
            pass
    return nn.mse_loss(predictions, labels)


def test_threads_equal_serial(fast_path):
    if fast_path == "cuda":
        pytest.skip("a GPU runs sub-models on streams, not in threads")
    threads = set()

    def loss(predictions, labels):
        threads.add(threading.get_ident())
        return nn.mse_loss(predictions, labels)

    large = partial(make, n_features=5000)
    threaded = fit(large, loss=loss, n_jobs=3)
    assert threads and threading.get_ident() not in threads
    assert_same_run(threaded, fit(large, loss=loss, n_jobs=1))


def test_processes_equal_serial():
    with joblib.parallel_config("loky", n_jobs=2):
        assert_same_run(fit(), fit(n_jobs=1))


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers,
        distributed.Client(workers) as client,
    ):
        yield client


def mean_error(predictions, labels):
    return np.abs(predictions - labels).mean()


@pytest.mark.parametrize("fatal_step", [None, 5])
def test_a_cluster_equals_serial_even_if_a_worker_dies(cluster, tmp_path, fatal_step):
    with joblib.parallel_config("dask"):
        run = fit(loss=partial(noting_loss, tmp_path, fatal_step), metric=mean_error)
    notes = {path.name for path in tmp_path.iterdir()}
    assert ("died" in notes) == bool(fatal_step)
    # While only one worker is up, joblib runs tasks in this process.
    assert notes and (fatal_step or str(os.getpid()) not in notes)
    assert_same_run(run, fit(metric=mean_error, n_jobs=1))
