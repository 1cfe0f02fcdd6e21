"""Refuse a model that cannot fit, before the system starts to swap or ends the process."""

import os
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from minirain.backend.devices import device_module
from minirain.data import Splits
from minirain.models.deep_crossing import HIDDEN
from minirain.runs.settings import RunError, Settings

STATE_ARRAYS = {"sgd": 0, "sgdm": 1, "adagrad": 1, "rmsprop": 1, "adam": 2}
SUB_MODEL_OVERHEAD = 2**14  # bytes of Python objects


def require_memory(settings: Settings, data: Splits, device: str) -> None:
    width = data.n_fields * settings.dim
    n_parameters = data.n_features * (settings.dim + 1)
    if settings.model != "fm":
        n_parameters += sum(n_in * n_out for n_in, n_out in pairwise([width, *HIDDEN]))
    # Each sub-model with its optimizer, and the best model; twice, as a checkpoint copies them.
    copies = 2 * (settings.sub_models * (1 + STATE_ARRAYS[settings.optimizer]) + 1)
    one_batch = 3 * min(settings.batch_size, len(data.train)) * width
    needed = 4 * (copies * n_parameters + one_batch) + settings.sub_models * SUB_MODEL_OVERHEAD

    xp = device_module(device)
    with suppress(MemoryError):
        if needed < memory_limit():
            xp.empty(needed, "uint8")  # untouched, so free; refused by a GPU, Windows or a ulimit
            return
    raise RunError(
        f"The model has {n_parameters:,} parameters, and training it takes about "
        f"{needed / 1e9:,.1f} GB, which is more memory than there is. Lower --dim, --sub-models "
        "or --batch-size, or --drop a column with many categories."
    )


def memory_limit() -> int:
    """The machine's memory, or its container's if that is less. Windows tells neither."""
    limits = [2**62]
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text("ascii")))
    return min(limits)
