"""Refuse a model that cannot fit, before the system starts to swap or ends the process."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from minirain.backend.devices import device_module
from minirain.data import Splits
from minirain.models import FM
from minirain.models.deep_crossing import HIDDEN
from minirain.runs.settings import RunError, Settings

SUB_MODEL_OVERHEAD = 2**14  # bytes of Python objects


def require_memory(settings: Settings, data: Splits, device: str) -> None:
    width = data.n_fields * settings.dim
    n_parameters = data.n_features * (settings.dim + 1)
    if settings.model != "fm":
        hidden = settings.hidden or HIDDEN
        n_parameters += sum(n_in * n_out for n_in, n_out in pairwise([width, *hidden]))
    one_batch = 3 * min(settings.batch_size, len(data.train)) * width
    needed = (
        training_bytes(n_parameters, settings.sub_models, n_state_arrays(settings)) + 4 * one_batch
    )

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


def training_bytes(n_parameters: int, n_models: int, state_arrays: int = 2) -> int:
    """Each sub-model with its optimizer, and the best model; twice, as a checkpoint copies them."""
    copies = 2 * (n_models * (1 + state_arrays) + 1)
    return 4 * copies * n_parameters + n_models * SUB_MODEL_OVERHEAD


def n_state_arrays(settings: Settings) -> int:
    """How many arrays of a parameter's size the optimizer keeps: take a step, and count."""
    model = FM(3, dim=5, seed=0)
    optimizer = settings.make_optimizer(model)
    model.factors.weight.grad = np.ones((3, 5), np.float32)
    optimizer.step()
    return sum(np.shape(x) == (3, 5) for x in optimizer.state_dict().values())


def memory_limit() -> int:
    """The machine's memory, or its container's if that is less."""
    import psutil  # only now: `predict` can do without it

    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text("ascii")))
    return total
