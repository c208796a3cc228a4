"""Stands for `triton.testing`: timing, comparing, and tables of benchmarks."""

import csv
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from . import _cuda

_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
    "all": list,
}


def _quantile(ordered: list[float], share: float) -> float:
    below, rest = divmod(share * (len(ordered) - 1), 1)
    return ordered[int(below)] * (1 - rest) + ordered[min(int(below) + 1, len(ordered) - 1)] * rest


def time_on_cpu(launch: Callable[[], object]) -> float:
    start = time.perf_counter()
    launch()
    return time.perf_counter() - start


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The time of a call, on torch's current GPU if one is in use. It is in milliseconds, as are `warmup` and `rep`."""

    def sample(measure: Callable[[Callable[[], object]], float], milliseconds: float) -> list[float]:
        times: list[float] = []
        end = time.monotonic() + milliseconds / 1000
        while not times or time.monotonic() < end:
            for tensor in grad_to_none or ():
                tensor.grad = None
            times.append(1000 * measure(fn))
        return times

    fn()
    torch = _cuda.torch_in_use()
    device = torch.cuda.current_device() if torch else 0
    with _cuda.stopwatch(device, _cuda.stream_finder(device)()) if torch else nullcontext(time_on_cpu) as measure:
        sample(measure, warmup)
        times = sample(measure, rep)
    if quantiles is None:
        return _SUMMARIES[return_mode](times)
    values = [_quantile(sorted(times), share) for share in quantiles]
    return values[0] if len(values) == 1 else values


def do_bench_cudagraph(fn: Callable[[], object], rep: float = 20, *others: Any, **options: Any) -> Any:
    """`do_bench` leaves the host's time out too."""
    return do_bench(fn, 0, rep, *others, **options)


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    import numpy

    atol, rtol = (given(x.dtype) if callable(given) else given for given in (atol, rtol))
    x, y = (each.detach().cpu().double().numpy() if hasattr(each, "detach") else each for each in (x, y))
    numpy.testing.assert_allclose(x, y, rtol or 0, 1e-2 if atol is None else atol, err_msg=err_msg)


@dataclass
class Benchmark:
    x_names: list[str]
    x_vals: list[Any]
    line_arg: str
    line_vals: list[Any]
    line_names: list[str]
    plot_name: str
    args: dict[str, Any] = field(default_factory=dict)
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: Any = None


class Mark:
    """Prints and saves tables. It draws no plots."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | list[Benchmark]) -> None:
        self.fn, self.benchmarks = fn, benchmarks

    def _table(self, benchmark: Benchmark, keywords: dict[str, Any]) -> list[list[Any]]:
        rows: list[list[Any]] = [[*benchmark.x_names, *benchmark.line_names]]
        for x in benchmark.x_vals:
            point = list(x) if isinstance(x, list | tuple) else [x] * len(benchmark.x_names)
            named = dict(zip(benchmark.x_names, point, strict=True)) | benchmark.args | keywords
            results = [self.fn(**named, **{benchmark.line_arg: line}) for line in benchmark.line_vals]
            rows.append([*point, *(each[0] if isinstance(each, list | tuple) else each for each in results)])
        return rows

    def run(self, show_plots: bool = False, print_data: bool = False, save_path: str = "", **keywords: Any) -> None:
        for benchmark in [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks:
            rows = self._table(benchmark, keywords)
            if print_data:
                print(f"{benchmark.plot_name}:")
                csv.writer(sys.stdout, delimiter="\t", lineterminator="\n").writerows(rows)
            if save_path:
                os.makedirs(save_path, exist_ok=True)
                with open(os.path.join(save_path, f"{benchmark.plot_name}.csv"), "w", newline="") as file:
                    csv.writer(file).writerows(rows)


def perf_report(benchmarks: Benchmark | list[Benchmark]) -> Callable[[Callable[..., Any]], Mark]:
    return lambda fn: Mark(fn, benchmarks)
