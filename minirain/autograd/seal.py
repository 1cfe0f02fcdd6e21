"""A guard against a silent wrong gradient: an array edited between forward and backward."""

from minirain.backend import Array, on_gpu

ALWAYS_WATCHED = 256  # elements; a copy of so few costs next to nothing


class Seal:
    """Held by each node that uses an array. `Tensor.data` calls `watch` as it hands one out."""

    __slots__ = ("array", "contents", "__weakref__")

    def __init__(self, array: Array) -> None:
        self.array, self.contents = array, None
        if array.size <= ALWAYS_WATCHED and not on_gpu(array):
            self.watch()

    def watch(self) -> None:
        if self.contents is None:
            self.contents = self.array.tobytes()

    def check(self) -> None:
        if self.contents is not None and self.contents != self.array.tobytes():
            raise RuntimeError(
                f"An array of shape {self.array.shape} was changed in place after the forward "
                "pass used it, so its gradient would be wrong. Call backward() before the change."
            )
