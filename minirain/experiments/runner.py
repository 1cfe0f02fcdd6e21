"""Run many trials on the cores or a cluster, and never repeat one that has finished."""

import os
import sys
import threading
import warnings
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from pickle import PicklingError
from typing import Any

import numpy as np

from minirain.compiler.compiled import cpu_engine_name
from minirain.experiments.identity import NoDigest, digest
from minirain.experiments.results import Result, read_result, write_result
from minirain.experiments.trials import Trial
from minirain.runs.memory import memory_limit, training_bytes
from minirain.training.cores import has_backend

BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"
OTHER_CODE = (
    "The workers can't get the same code and global values as this process has, as after a change "
    "to an imported module, or with @cache in a notebook. So these runs take turns in this process."
)


@dataclass
class Runner:
    """Results are kept in `folder`, one JSON file each, if there is a folder."""

    folder: Path | None
    n_jobs: int
    progress: bool
    finished: dict[Hashable, Result] = field(default_factory=dict)
    has_own_workers: bool = False

    def run(self, trials: list[tuple[Hashable, Trial]], title: str) -> list[Result]:
        """Each trial comes with the name of its method."""
        from tqdm import tqdm  # only now, as with joblib: `predict` can do without them

        keys: list[Hashable] = [
            self._path(x) or (name, x.lr, x.epochs, x.seed, x.timed) for name, x in trials
        ]
        self.finished |= {x: read_result(x) for x in keys if isinstance(x, Path) and x.exists()}
        new = {key: x for key, x in zip(keys, trials, strict=True) if key not in self.finished}
        work = {key: x.epochs * x.method.work_per_epoch for key, (_, x) in new.items()}
        longest_first = sorted(new, key=work.__getitem__, reverse=True)

        look: Any = {"bar_format": BAR, "ascii": True, "disable": not (self.progress and new)}
        with tqdm(desc=title, total=sum(work.values()), **look) as bar:
            for key, result in self._results({key: new[key][1] for key in longest_first}):
                result.settings["method"], self.finished[key] = str(new[key][0]), result
                if isinstance(key, Path):
                    write_result(key, result)
                bar.update(work[key])
        return [self.finished[key] for key in keys]

    def _results(self, trials: dict[Hashable, Trial]) -> Iterator[tuple[Hashable, Result]]:
        """From workers, as far as they can have this process's code; the rest from here."""
        from joblib import Parallel, delayed
        from joblib.externals.loky import BrokenProcessPool

        left = dict(trials)
        if (n_workers := self._n_workers(list(trials.values()))) > 1:
            tasks = [(key, x, os.getpid(), _code_of(x)) for key, x in trials.items()]
            # Without max_nbytes=None, a process would get large arrays as read-only files.
            options = {"return_as": "generator_unordered", "max_nbytes": None, "batch_size": 1}
            calls = (delayed(_run)(task) for task in tasks if task[-1])
            try:
                for key, result in Parallel(n_workers, **options)(calls):
                    if result:
                        del left[key]
                        yield key, result
            except (PicklingError, BrokenProcessPool) as error:
                if type(error) not in (PicklingError, BrokenProcessPool):  # a worker was killed
                    raise
            if left:
                warnings.warn(OTHER_CODE, stacklevel=1)
        for key, trial in left.items():
            yield key, trial.result()

    def _path(self, trial: Trial) -> Path | None:
        if self.folder is None:
            return None
        self.folder.mkdir(parents=True, exist_ok=True)
        method = replace(trial.method, rates=(trial.lr,), epochs=None)  # the same in any grid
        platform = np.__version__, sys.version, cpu_engine_name()
        try:
            return self.folder / f"{digest((replace(trial, method=method), platform))}.json"
        except NoDigest as error:
            message = "A method's runs are not stored, since a change in it could go unseen"
            warnings.warn(f"{message}: {error}.", stacklevel=1)
            return None

    def _n_workers(self, trials: list[Trial]) -> int:
        from joblib import effective_n_jobs
        from joblib.externals.loky import get_reusable_executor

        if len(trials) < 2 or any(x.timed or x.task.device != "cpu" for x in trials):
            return 1
        wanted = effective_n_jobs(self.n_jobs)
        if wanted == 1 or has_backend():
            return wanted
        if not self.has_own_workers:  # older ones may hold a module from before it was edited
            get_reusable_executor(reuse=False).shutdown()
            self.has_own_workers = True
        methods = {id(x.method): x.method for x in trials}.values()
        sizes = [(sum(p.size for p in x.model(seed=0).parameters()), x.n_models) for x in methods]
        return max(min(wanted, *(memory_limit() // training_bytes(*x) for x in sizes)), 1)


def _code_of(trial: Trial) -> str | None:
    with suppress(NoDigest):
        return digest((trial.method, trial.task.loss, trial.task.metric))
    return None


def _run(task: tuple[Hashable, Trial, int, str | None]) -> tuple[Hashable, Result | None]:
    """One plain tuple in and out: a cluster can then redo a lost worker's task.

    A worker imports modules from their files, so first it checks that it has the caller's `code`.
    """
    key, trial, caller, code = task
    _end_with(caller)
    return key, trial.result() if _code_of(trial) == code else None


@cache
def _end_with(caller: int) -> None:
    """A worker would otherwise train on for hours after the program that started it is killed."""
    import psutil

    def watch(parent: psutil.Process) -> None:
        parent.wait()
        os._exit(1)

    for parent in psutil.Process().parents():
        if parent.pid == caller:
            threading.Thread(target=watch, args=[parent], daemon=True).start()
