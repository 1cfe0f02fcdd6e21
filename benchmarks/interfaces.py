"""Time everything else that users call: python benchmarks/interfaces.py [PART ...]"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import side_torch
import torch
from workloads import SHAPES, generate

from minirain import FM, DeepCrossing, Rain, Tensor, compile, nn, optim
from minirain.data import load
from minirain.training import predict


def seconds(function):
    """The median of five timings of at least 0.1 s, after three calls to warm up."""
    for _ in range(3):
        function()
    number = max(1, int(0.1 / timeit.timeit(function, number=1)))
    return np.median(timeit.repeat(function, number=number, repeat=5)) / number


def compare(name, ours, compiled, theirs):
    times = [f"{seconds(function) * 1e3:.3g} ms" for function in (ours, compiled, theirs)]
    print(f"| {name} | {' | '.join(times)} |")


def training_step(optimizer, loss):
    def step():
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def time_import():
    code = "import time; t = time.perf_counter(); import minirain; print(time.perf_counter() - t)"
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5)]
    print(f"| import minirain | {np.median(times):.2f} s | | |")


def time_toy():
    def rosenbrock(p):
        return (1 - p[0]) ** 2 + 100 * (p[1] - p[0] ** 2) ** 2

    for name in ("SGD", "Adam"):
        ours, theirs = Tensor([-1.0, 1.0], True), torch.tensor([-1.0, 1.0], requires_grad=True)
        step = training_step(getattr(optim, name)([ours], 1e-4), partial(rosenbrock, ours))
        compare(
            f"a step on Rosenbrock's function, {name}",
            step,
            compile(step),
            training_step(getattr(torch.optim, name)([theirs], 1e-4), partial(rosenbrock, theirs)),
        )


def time_dense():
    def step_of(library, make_optimizer, loss, x, y, width):
        sizes = (x.shape[1], width), (width, width), (width, 1)
        first, second, last = (library.Linear(*size) for size in sizes)
        model = library.Sequential(first, library.ReLU(), second, library.ReLU(), last)
        return training_step(make_optimizer(model.parameters(), 1e-3), lambda: loss(model(x), y))

    rng, fused = np.random.default_rng(0), partial(torch.optim.Adam, fused=True)
    for rows, n_in, width in ((32, 10, 32), (256, 100, 256)):
        x, y = rng.random((rows, n_in), np.float32), rng.random((rows, 1), np.float32)
        theirs = torch.nn.functional.mse_loss, torch.from_numpy(x), torch.from_numpy(y)
        step = step_of(nn, optim.Adam, nn.mse_loss, Tensor(x), Tensor(y), width)
        compare(
            f"a step of Adam on a {n_in}-{width}-{width}-1 network, batch {rows}",
            step,
            compile(step),
            step_of(torch.nn, fused, *theirs, width),
        )


def time_prediction():
    @torch.inference_mode()
    def torch_predict(model, ids):
        return torch.cat([model(batch) for batch in torch.from_numpy(ids).split(1024)]).numpy()

    for field_sizes, dim in ((SHAPES["frappe"][0], 256), ((200,) * 30, 16)):
        data, n_features = generate(field_sizes, 20_000)
        for name, model in (
            ("fm", FM(n_features, dim)),
            ("deep-crossing", DeepCrossing(n_features, len(field_sizes), dim)),
        ):
            theirs = side_torch.MODELS[name](model.state_dict()).eval()
            for ids in (data.inputs[0][:1], data.inputs[0]):
                np.testing.assert_allclose(predict(model, ids), torch_predict(theirs, ids), 0, 1e-4)
                compare(
                    f"predict {len(ids):,} x {ids.shape[1]} ids, {name}, embeddings of {dim}",
                    partial(predict, model.eval(), ids),
                    partial(compile(model), ids)
                    if len(ids) == 1
                    else partial(predict, model, ids, replay=True),
                    partial(torch_predict, theirs, ids),
                )


def time_reading():
    data, _ = generate(SHAPES["movielens"][0], 200_000)
    rows = zip(data.labels.tolist(), data.inputs[0].tolist(), strict=True)
    text = "".join(f"{y} {a}:1 {b}:1 {c}:1\n" for y, (a, b, c) in rows)
    with tempfile.TemporaryDirectory() as folder:
        for copies in (1, 10):
            path = Path(folder) / "rows.libfm"
            path.write_text(text * copies, encoding="ascii")
            taken = timeit.timeit(partial(load, path), number=1)
            print(f"| load {copies * len(data):,} libFM rows of 3 ids | {taken:.2f} s | | |")


FIRST_EPOCHS = """
import sys, time
from minirain import Rain
from workloads import Case
case = Case("frappe", sys.argv[1], "adam", 128)
data, ends = case.data(), [time.perf_counter()]
Rain(lambda seed: case.make(data, seed)).fit(
    data.train[:-5], data.train[[*range(len(data.train))] * 4], epochs=2,
    on_epoch=lambda run: ends.append(time.perf_counter()),
)
print(2 * ends[1] - ends[0] - ends[2])
"""


def time_compiling():
    """The first epoch less the second, for five sub-models with validation and a short batch."""
    for model in ("fm", "deep-crossing"):
        with tempfile.TemporaryDirectory() as cache:
            for run in ("a first run", "a later run"):
                command = [sys.executable, "-c", FIRST_EPOCHS, model]
                settings = os.environ | {"MINIRAIN_CACHE": cache}
                taken = subprocess.check_output(command, env=settings, cwd=Path(__file__).parent)
                print(f"| compiling {model} with Adam, in {run} | {float(taken):.1f} s | | |")


def time_command():
    """`minirain train`, with its validation and a checkpoint at every epoch."""
    data, _ = generate(SHAPES["frappe"][0], 288_609)
    rows = zip(data.labels.tolist(), data.inputs[0].tolist(), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.libfm"
        path.write_text("".join(f"{y} {':1 '.join(map(str, x))}:1\n" for y, x in rows), "ascii")
        command = [sys.executable, "-m", "minirain", "train", path, "--out", Path(folder) / "run"]
        command += ["--overwrite", "--dim", "256", "--batch-size", "128", "--epochs", "10"]
        command += ["--start", "zero"]
        for _ in range(2):  # the second finds its loops in the cache
            run = partial(subprocess.run, command, check=True, capture_output=True)
            taken = timeit.timeit(run, number=1)
        name = "`minirain train --start zero`, FM in Frappe's shape, 10 epochs"
        print(f"| {name} | {taken:.1f} s | | |")


def time_epochs():
    """Long enough for the momentum of rare ids to decay to nothing."""
    data, n_features = generate(SHAPES["frappe"][0], 12_800)
    marks = []

    def make(seed):
        model = FM(n_features, seed=seed)
        return model, optim.Adam(model.parameters(), 1e-3)

    def mark(run):
        marks.append((time.perf_counter(), psutil.Process().memory_info().rss))

    Rain(make, n_models=1).fit(data, epochs=50, on_epoch=mark)
    for epoch in (2, 50):
        (start, _), (end, memory) = marks[epoch - 2 : epoch]
        print(f"| FM with Adam, epoch {epoch} | {end - start:.3f} s, {memory / 1e6:.0f} MB | | |")


PARTS = {name[5:]: part for name, part in list(globals().items()) if name.startswith("time_")}

if __name__ == "__main__":
    print("| | minirain | compiled on request | PyTorch |\n|---|--:|--:|--:|")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
