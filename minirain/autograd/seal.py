"""A guard against a silent wrong gradient: an array edited between forward and backward."""

from minirain.backend import Array, on_gpu

SAMPLE = 32  # elements


class Seal:
    """Held by the nodes that need an array.

    Copying every array would be too slow, so `Tensor.data` calls `watch` as it hands one out.
    Until then, in case the array is known by another name too, a sample stands in for it.
    """

    __slots__ = ("array", "contents", "sample", "__weakref__")

    def __init__(self, array: Array) -> None:
        self.array, self.contents = array, None
        self.sample = None if on_gpu(array) else self._sample()

    def _sample(self) -> bytes:
        return self.array.ravel()[:: self.array.size // SAMPLE + 1].tobytes()

    def watch(self) -> None:
        if self.contents is None:
            self.contents = self.array.tobytes()

    def is_broken(self) -> bool:
        if self.contents is not None and self.contents != self.array.tobytes():
            return True
        return self.sample is not None and self.sample != self._sample()
