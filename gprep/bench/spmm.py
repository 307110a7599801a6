"""Checking and timing SpMM beside its peers."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gprep.bench.hardware import describe_hardware
from gprep.bench.spmm_contenders import CONTENDERS, OURS, Case, Contender
from gprep.bench.spmm_matrix import count_duplicates, edges_to_time, feature_width, matrix_of
from gprep.bench.spmm_memory import require_free
from gprep.bench.spmm_reference import TOLERANCE, Reference
from gprep.bench.timing import Timing, measure
from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.engine.device import resolve_device, timed
from gprep.engine.limits import available_threads
from gprep.errors import GprepError
from gprep.model.csr import CSR
from gprep.progress import log
from gprep.spmm.cpu.multiply import aligned_empty

# For calls that take this long, the first two are warm-up enough.
_SLOW_SECONDS = 1.0


@dataclass
class Result:
    """One contender: its figures, or why it has none. `speedup` is its time over gprep's."""

    name: str
    skipped: str | None = None
    error: float | None = None
    setup_seconds: float | None = None
    first_call_seconds: float | None = None
    median_seconds: float | None = None
    spread: float | None = None
    gb_per_s: float | None = None
    speedup: float | None = None


def bench_spmm(
    dataset: Dataset,
    *,
    device: str,
    reductions: Sequence[str],
    dims: Sequence[int],
    dtype: str,
    backward: bool,
    edge_type: str | None,
    repeat: int,
    threads: int | None,
) -> dict[str, Any]:
    """The report of `gprep bench-spmm`, with a case for each width and reduction."""
    snapshot = snapshot_of(dataset)
    target, edges = resolve_device(device), edges_to_time(snapshot, edge_type)
    with torch_threads(threads):
        adj = matrix_of(snapshot, edges)
        duplicates = 0 if edges.order and edges.order.distinct and not edges.order.keys else count_duplicates(adj)
        hardware, cases = describe_hardware(target), []
        for dim in dict.fromkeys(dims or [feature_width(snapshot, edges)]):
            x = random_features(adj.shape[1], dim, getattr(torch, dtype), target)
            for reduce in dict.fromkeys("sum" if name == "add" else name for name in reductions):
                log.info("Checking and timing %s at width %d", reduce, dim)
                checked, results = compare(Case(adj, x, reduce, backward), repeat)
                cases.append(
                    {"reduce": reduce, "dim": dim, "checked_rows": checked, "results": list(map(vars, results))}
                )
    matrix = {"rows": adj.shape[0], "columns": adj.shape[1], "entries": len(adj.indices), "duplicates": duplicates}
    settings = {"edge_type": edges.type, "dtype": dtype, "backward": backward, "repeat": repeat}
    return {"hardware": hardware, "matrix": matrix, **settings, "cases": cases}


def compare(case: Case, repeat: int, contenders: Sequence[Contender] = CONTENDERS) -> tuple[int, list[Result]]:
    """How many rows were checked, and each contender's result. The first is gprep, whose failure is an error."""
    adj, x, _, backward = case
    grad = random_features(adj.shape[0], x.shape[1], x.dtype, x.device, seed=1) if backward else None
    require_free(Reference.size(case), x.device, "The float64 reference")
    reference = Reference(case, grad)
    results = []
    for contender in contenders:
        try:
            with warnings.catch_warnings(action="ignore"):
                results.append(_run(contender, case, reference, grad, repeat))
        except (GprepError, MemoryError, RuntimeError, ValueError) as error:  # What torch raises for what it lacks.
            results.append(Result(contender.name, str(error).partition("\n")[0]))
        ours, latest = results[0], results[-1]
        if ours.median_seconds is None:
            raise GprepError(f"{OURS} failed at {case.reduce}, width {x.shape[1]}: {ours.skipped}")
        latest.speedup = latest.median_seconds and latest.median_seconds / ours.median_seconds
    return len(reference.rows), results


def random_features(rows: int, width: int, dtype: torch.dtype, device: torch.device, seed: int = 0) -> Tensor:
    require_free(rows * width * dtype.itemsize, device, f"A width of {width:,}")
    x = torch.empty((rows, width), dtype=dtype, device=device)
    if device.type == "cpu" and x.numel():  # NumPy asks for huge pages, which gives every contender its best case.
        x = torch.from_numpy(aligned_empty((rows, width * dtype.itemsize), np.dtype(np.uint8))).view(dtype)
    return x.normal_(generator=torch.Generator(device).manual_seed(seed))


@contextmanager
def torch_threads(threads: int | None) -> Iterator[None]:
    """Every contender follows torch's number of threads, which by default ignores the job's limits."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads or available_threads())
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _run(contender: Contender, case: Case, reference: Reference, grad: Tensor | None, repeat: int) -> Result:
    device, x = case.x.device, case.x.detach().requires_grad_(case.backward)
    # A result and a temporary; with gradients, also that of x and the winners of a min or max.
    dense = (6 if case.backward else 2) * max(case.adj.shape) * x.shape[1] * x.element_size()
    require_free(dense + contender.scratch(case) * len(case.adj.indices), device, "it")
    aggregate, building = timed(lambda: contender.set_up(case), device)

    def step(grad: Tensor | None) -> tuple[Tensor, Tensor | None]:
        out = aggregate(x)
        return out.detach(), None if grad is None else torch.autograd.grad(out, x, grad)[0]

    outputs, first_call = timed(lambda: step(reference.grad), device)
    error = reference.error(*outputs)
    del outputs
    if error > TOLERANCE[x.dtype]:
        return Result(contender.name, f"wrong result: off by {error:.1e}, over {TOLERANCE[x.dtype]:.0e}", error)
    second_call = timed(lambda: step(grad), device)[1]  # gprep's looks for communities.
    timing = _time(lambda: step(grad), device, repeat, second_call)
    setup = building + max(first_call - timing.median, 0) + max(second_call - timing.median, 0)
    rate = _traffic(case.adj, x) * (1 + case.backward) / timing.median / 1e9
    return Result(contender.name, None, error, setup, building + first_call, timing.median, timing.spread, rate)


def _time(work: Callable[[], object], device: torch.device, repeat: int, latest_call: float) -> Timing:
    if latest_call < _SLOW_SECONDS:
        return measure(work, device, repeat)
    return Timing(tuple(timed(work, device)[1] for _ in range(repeat)))


def _traffic(adj: CSR, x: Tensor) -> int:
    """The bytes moved without a cache: an index and a row of x for each entry, and each row of the result."""
    return adj.indptr.nbytes + adj.indices.nbytes + (len(adj.indices) + adj.shape[0]) * x.shape[1] * x.element_size()
