"""Where layers get their random numbers. NumPy's global generator is never used."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

_seeds: ContextVar[np.random.SeedSequence | None] = ContextVar("seeds", default=None)


@contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    """Layers that are built inside this block, with no seed of their own, draw on this one."""
    token = _seeds.set(_seeds.get() if seed is None else np.random.SeedSequence(seed))
    try:
        yield
    finally:
        _seeds.reset(token)


def generator(seed: int | None = None) -> np.random.Generator:
    """A new generator: from `seed`, else from the enclosing `seeded` block, else unrepeatable."""
    seeds = _seeds.get()
    source = seeds.spawn(1)[0] if seed is None and seeds is not None else seed
    return np.random.Generator(np.random.SFC64(source))
