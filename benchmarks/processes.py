"""Run one side of the benchmark in fresh processes, and watch their memory."""

import contextlib
import importlib
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor, wait

import joblib
import numpy as np
import psutil

CORES = joblib.cpu_count()


def measure(side, setting, case, n_models):
    """Seconds for each sub-model's step and to start up, peak bytes, and the loss.

    With the setting "processes" there is one on each core. Their rates of steps are added, so
    the peer is not charged for five sub-models dividing unevenly among them.
    """
    n_processes = min(CORES, n_models) if setting == "processes" else 1
    context = multiprocessing.get_context("spawn")
    barrier, started = context.Barrier(n_processes), context.Event()
    with ProcessPoolExecutor(n_processes, context, _share, (barrier, started)) as pool:
        jobs = [
            pool.submit(_work, side, setting, case, range(i, n_models, n_processes), i)
            for i in range(n_processes)
        ]
        workers, memory = [psutil.Process(p.pid) for p in multiprocessing.active_children()], 0
        while wait(jobs, timeout=0.05).not_done:
            if any(job.done() and job.exception() for job in jobs):
                barrier.abort()
            if started.is_set():  # not before: a trial of other settings isn't counted
                memory = max(memory, sum(map(_own_memory, workers)))
        results = [job.result() for job in jobs]
    return {
        "step": 1 / sum(1 / result["step"] for result in results),
        "start_up": max(result["start_up"] for result in results),
        "memory": results[0].get("gpu_memory", memory),
        "loss": float(np.mean([loss for result in results for loss in result["losses"]])),
        "setting": " ".join(filter(None, [setting, results[0].get("style")])),
    }


def _own_memory(process):
    """Resident bytes, less mapped libraries where the system tells them apart."""
    info = process.memory_info()
    return info.rss - getattr(info, "shared", 0)


def _share(barrier, started):
    global _barrier, _started
    _barrier, _started = barrier, started


def _work(side, setting, case, indices, core):
    if setting == "processes":
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
        with contextlib.suppress(AttributeError):  # macOS can't pin a process
            psutil.Process().cpu_affinity([psutil.Process().cpu_affinity()[core]])
    data = case.data()
    start = time.perf_counter()
    module = importlib.import_module(f"side_{side}")
    import_time = time.perf_counter() - start

    def ready():
        _barrier.wait()
        _started.set()

    result = module.measure(case, data, list(indices), setting, ready)
    return result | {"start_up": result["start_up"] + import_time}
