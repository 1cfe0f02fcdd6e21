"""Draw a computation graph, with each tensor's value and gradient."""

from collections import defaultdict
from typing import Any

import numpy as np

from minirain.autograd import Tensor
from minirain.backend import to_device
from minirain.teach.display import Picture, as_text

MOST_TENSORS = 60


def draw_graph(output: Tensor, /, **names: Tensor) -> Picture:
    """All that led to `output`. Name tensors by keyword: `draw_graph(loss, w=w, loss=loss)`.

    Gradients show after `output.backward(retain_graph=True)`.
    """
    if not isinstance(output, Tensor):
        raise TypeError(f"draw_graph takes a Tensor, not {type(output).__name__}.")
    # A tensor's column is its longest route to the output, so that every arrow points right.
    tensors, depth, queue = {id(output): output}, {id(output): 0}, [output]
    for tensor in queue:
        for x in _inputs(tensor):
            if depth.get(id(x), 0) <= depth[id(tensor)]:
                tensors[id(x)], depth[id(x)] = x, depth[id(tensor)] + 1
                queue.append(x)
        if len(tensors) > MOST_TENSORS:
            raise ValueError(f"This graph has over {MOST_TENSORS} tensors: too many to read.")
    columns = defaultdict(list)
    for key in tensors:
        columns[depth[key]].append(key)
    rows = max(map(len, columns.values()))

    figure = Picture(1.85 * len(columns), 1.05 * rows + 0.6)
    axes = figure.subplots()
    axes.set(xlim=(0.5 - len(columns), 0.5), ylim=(-rows / 2 - 0.3, rows / 2))
    axes.axis("off")
    given, boxes = {id(x): name for name, x in names.items()}, {}
    for column, keys in columns.items():
        for row, key in enumerate(keys):
            x = tensors[key]
            fill = "white" if x.node else "#F0E442" if x.requires_grad else "#dddddd"
            box = {"boxstyle": "round,pad=0.4", "facecolor": fill}
            place = -column, (len(keys) - 1) / 2 - row
            boxes[key] = axes.text(*place, _caption(x, given), bbox=box, parse_math=False)
            boxes[key].set(ha="center", va="center", size=9)
    for key, tensor in tensors.items():
        for x in _inputs(tensor):
            tail, head = boxes[id(x)], boxes[key]
            bend = 0.4 if depth[id(x)] - depth[key] > 1 else 0  # around the boxes between
            ends = {"patchA": tail.get_bbox_patch(), "patchB": head.get_bbox_patch()}
            arrow = dict(ends, arrowstyle="-|>", color="gray", connectionstyle=f"arc3,rad={bend}")
            axes.annotate("", head.get_position(), tail.get_position(), arrowprops=arrow)
    return figure


def _inputs(tensor: Tensor) -> list[Tensor]:
    if tensor.node and not tensor.node.inputs:
        raise ValueError("backward() has freed this graph. Call backward(retain_graph=True).")
    return [x for x in tensor.node.inputs if isinstance(x, Tensor)] if tensor.node else []


def _caption(tensor: Tensor, given: dict[int, str]) -> str:
    title = [given[id(tensor)]] if id(tensor) in given else []
    if tensor.node:
        inputs = tensor.node.inputs
        parts = (given.get(id(x), "·") if isinstance(x, Tensor) else as_text(x) for x in inputs)
        title.append(f"{tensor.node.name}({', '.join(parts)})")
    lines = [" =\n".join(title) or "input", f"value {_brief(tensor.data)}"]
    return "\n".join(lines if tensor.grad is None else [*lines, f"grad {_brief(tensor.grad)}"])


def _brief(array: Any) -> str:
    if np.prod(array.shape) > 3:
        return f"of shape {array.shape}"
    return as_text(np.asarray(to_device(array[...], "cpu")).squeeze()[()])
