"""A guard against a silent wrong gradient: an array edited between forward and backward."""

from minirain.backend import Array, on_gpu

SAMPLE = 256  # elements


class Seal:
    """Held by each node that uses an array.

    Copying every array would be too slow. So `Tensor.data` calls `watch` as it hands one out,
    and a leaf, which its owner may also hold by another name, is checked on a sample.
    """

    __slots__ = ("array", "contents", "sample", "__weakref__")

    def __init__(self, array: Array, is_leaf: bool) -> None:
        self.array, self.contents = array, None
        self.sample = self._sample() if is_leaf and not on_gpu(array) else None

    def _sample(self) -> bytes:
        return self.array.ravel()[:: self.array.size // SAMPLE + 1].tobytes()

    def watch(self) -> None:
        if self.contents is None:
            self.contents = self.array.tobytes()

    def is_broken(self) -> bool:
        if self.contents is not None and self.contents != self.array.tobytes():
            return True
        return self.sample is not None and self.sample != self._sample()
