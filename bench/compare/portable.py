"""The portable driver's kernels, against the same ones written by hand in OpenCL C."""

from __future__ import annotations

import itertools
import os
import re
import tempfile
from collections.abc import Iterator
from statistics import geometric_mean

from .groups import BY_HAND, CUDA, HOST, Row, at_least, at_most
from .stage import Stage

KERNELS = {
    "vector_add": "Vector add",
    "reduction": "Reduction",
    "histogram": "Histogram",
    "mandelbrot": "Mandelbrot set",
    "n_body": "N bodies",
    "stencil": "Stencil",
    "transpose": "Transpose",
    "scan": "Scan",
    "black_scholes": "Black-Scholes",
    "sparse_product": "Sparse matrix times vector",
    "matrix_product": "Tiled matrix product",
}
SMALL_KERNEL = "vector_add"
ONE_CORE = {"POCL_MAX_PTHREAD_COUNT": "1"}


def kernels(stage: Stage) -> Iterator[Row]:
    # Each straight after its twin, since a shared machine's speed drifts within seconds.
    by_hand: dict[str, float] = {}
    cuda: dict[str, float] = {}
    for name in KERNELS:
        by_hand |= stage.direct("kernelbench", "opencl", name)
        cuda |= stage.private("kernelbench", "cuda", name)

    def compared(case: str, twin: float, ours: float, bound: float) -> Row:
        return Row(case, "ms", {BY_HAND: twin, CUDA: ours}, at_least(bound, "as fast", twin / ours))

    for name, case in KERNELS.items():
        yield compared(case, by_hand[name], cuda[name], 1)
    # PoCL is so slow at the matrix product that it would flatter the mean.
    names = [name for name in KERNELS if name != "matrix_product"]
    twins, ours = (geometric_mean(run[name] for name in names) for run in (by_hand, cuda))
    yield compared("Geometric mean, without the matrix product", twins, ours, 3)


def cores(stage: Stage) -> Iterator[Row]:
    one, every = (stage.private("sortbench", **env) for env in (ONE_CORE, {}))
    values = {HOST: one["std_sort"], CUDA: one["thrust_sort"]}
    target = at_least(1, "as fast", values[HOST] / values[CUDA])
    yield Row("Thrust's sort of 2,097,152 integers, on one core", "ms", values, target)

    count = len(os.sched_getaffinity(0))
    gain = at_least(0.8, "cores", one["thrust_sort"] / every["thrust_sort"] / count)
    yield Row(f"The same on {count} cores", "ms", {CUDA: every["thrust_sort"]}, gain)

    one, every = (stage.private("kernelbench", "cuda", "n_body", **env) for env in (ONE_CORE, {}))
    yield Row("N bodies, on one core", "ms", {CUDA: one["n_body"]})
    gain = at_least(0.8, "cores", one["n_body"] / every["n_body"] / count)
    yield Row(f"The same on {count} cores", "ms", {CUDA: every["n_body"]}, gain)


def time_loading(stage: Stage, count: int) -> float:
    """Of a module that repeats the benchmark's kernels under new names."""
    head, *entries = (stage.tools / "kernels.ptx").read_text().split(".visible .entry ")
    with tempfile.NamedTemporaryFile("w") as module:
        module.write(head)
        for number, entry in zip(range(count), itertools.cycle(entries)):
            module.write(".visible .entry " + re.sub(r"^\w+", f"kernel{number}", entry))
        module.flush()
        return stage.private("kernelbench", "load", module.name, f"kernel{count - 1}")["load"]


def compiling(stage: Stage) -> Iterator[Row]:
    small, large = time_loading(stage, 1000), time_loading(stage, 4000)
    yield Row("Loading 1,000 kernels", "ms", {CUDA: small}, at_most(1000, "", small))
    linear = at_most(5, "1,000 kernels", large / small)
    yield Row("Loading 4,000 kernels", "ms", {CUDA: large}, linear)

    def first_launches(cache: str) -> dict[str, float]:
        runs = {
            BY_HAND: stage.direct("kernelbench", "opencl", SMALL_KERNEL, XDG_CACHE_HOME=cache),
            CUDA: stage.private("kernelbench", "cuda", SMALL_KERNEL, XDG_CACHE_HOME=cache),
        }
        return {name: figures[f"{SMALL_KERNEL}_first"] for name, figures in runs.items()}

    with tempfile.TemporaryDirectory() as cache:
        cold, warm = first_launches(cache), first_launches(cache)
    target = at_most(1.5, "by hand", cold[CUDA] / cold[BY_HAND])
    yield Row("Vector add's first launch", "ms", cold, target)
    yield Row("The same, cached on disk", "ms", warm, at_most(50, "", warm[CUDA]))
