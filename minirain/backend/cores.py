"""Spreading work over the cores, or over whatever backend joblib has been given."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread(wanted: bool = True) -> AbstractContextManager[Any]:
    return _blas().limit(limits=1, user_api="blas") if wanted else nullcontext()


def spread(
    function: Callable[[Any], Any], tasks: Sequence[Any], n_jobs: int | None, threads_pay: bool
) -> list[Any]:
    """`function` on each task. With `n_jobs=None`, joblib's configuration or the size decides."""
    if n_jobs == 1 or n_jobs is None and not threads_pay and "joblib" not in sys.modules:
        return [function(task) for task in tasks]
    import joblib  # only now: it takes a tenth of a second

    if n_jobs is None and threads_pay and joblib.effective_n_jobs(None) == 1:
        n_jobs = -1
    # joblib would hand large arrays to a process as read-only files.
    parallel = joblib.Parallel(n_jobs, prefer="threads", max_nbytes=None, batch_size=1)
    return parallel(joblib.delayed(function)(task) for task in tasks)
