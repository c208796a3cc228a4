"""`autotune` and `heuristics`, which choose constexprs and launch options from a launch's arguments."""

import contextlib
import ctypes
import functools
import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import _cache, _cuda
from ._arguments import CPU, Array, arrays_of
from ._compile import CompilationError, CompiledKernel
from ._kernel import common_device, on_trial, stream_finder
from ._types import element_bytes

_SECONDS_PER_CONFIG, _LEAST_RUNS, _MOST_RUNS = 0.02, 3, 25


class Config:
    """Values for constexprs, with launch options. `pre_hook` gets all the arguments by name before each launch."""

    def __init__(
        self,
        kwargs: dict[str, Any],
        num_warps: int = 4,
        num_stages: int = 3,
        num_ctas: int = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[[dict[str, Any]], object] | None = None,
    ) -> None:
        self.kwargs, self.num_warps, self.num_stages = kwargs, num_warps, num_stages
        self.num_ctas, self.maxnreg, self.pre_hook = num_ctas, maxnreg, pre_hook

    def all_kwargs(self) -> dict[str, Any]:
        return {**self.kwargs, "num_warps": self.num_warps, "num_stages": self.num_stages}

    def __repr__(self) -> str:
        return f"Config({', '.join(f'{name}={value!r}' for name, value in self.all_kwargs().items())})"


@contextlib.contextmanager
def _saved(array: Array, stream: int) -> Iterator[Callable[[], object]]:
    """Gives a function that puts back what the array holds now; so does leaving."""
    start, size = array.span
    with contextlib.ExitStack() as stack:
        restore: Callable[[], object]
        if array.device == CPU:
            copy = ctypes.create_string_buffer(size)
            ctypes.memmove(copy, start, size)
            restore = functools.partial(ctypes.memmove, start, copy, size)
        else:
            address = stack.enter_context(_cuda.allocated(array.device, size))
            _cuda.copy(array.device, stream, address, start, size)
            restore = functools.partial(_cuda.copy, array.device, stream, start, address, size)
        stack.callback(restore)
        yield restore


def _zero(name: str, array: Array, stream: int) -> None:
    start, size = array.span
    if hasattr(array.owner, "zero_"):
        array.owner.detach().zero_()
    elif hasattr(array.owner, "fill"):
        array.owner.fill(0)
    elif size != math.prod(array.shape) * element_bytes(array.element):
        raise ValueError(f"'{name}' must be dense for reset_to_zero")
    elif array.device == CPU:
        ctypes.memset(start, 0, size)
    else:
        _cuda.zero(array.device, stream, start, size)


def _time_on_cpu(launch: Callable[[], object]) -> float:
    start = time.perf_counter()
    launch()
    return time.perf_counter() - start


class Trial:
    """Finds the fastest of some configs for one launch. It works on Triton's kernels and configs as on ours."""

    def __init__(self, kernel: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], grid: Any) -> None:
        self._kernel, self._arguments, self._keywords, self._grid = kernel, arguments, keywords, grid
        self.named = dict(zip(kernel.arg_names, arguments, strict=False)) | keywords
        self._arrays = list(arrays_of(self.named))
        self._device = common_device(self._arrays)
        self._stream = 0 if self._device == CPU else stream_finder(self._arrays, self._device)()

    def _run(self, config: Any, warmup: bool = False) -> Any:
        outside = on_trial.set(True)
        try:
            return self._kernel.run(
                *self._arguments, grid=self._grid, warmup=warmup, **self._keywords, **config.all_kwargs()
            )
        finally:
            on_trial.reset(outside)

    def _compile(self, config: Any) -> Any:
        try:
            return self._run(config, warmup=True)
        except CompilationError as error:
            return error

    def zero(self, names: Iterable[str]) -> None:
        for name, array in self._arrays:
            if name in names:
                _zero(name, array, self._stream)

    def can_measure(self) -> bool:
        return self._device == CPU or not _cuda.is_capturing(self._device, self._stream)

    def _updated(self, kernels: Sequence[CompiledKernel]) -> set[str]:
        """The arguments that are written, and whose memory is also read, under that name or another."""

        def used(access: str) -> list[tuple[str, Array]]:
            names = {p["argument"] for kernel in kernels for p in kernel.parameters if access in p.get("access", "")}
            return [(name, array) for name, array in self._arrays if name in names]

        read = used("read")
        return {name for name, array in used("write") if any(array.overlaps(other) for _, other in read)}

    def fastest(
        self,
        configs: Sequence[Any],
        restored: Iterable[str],
        before: Callable[[dict[str, Any]], object],
        after: Callable[[dict[str, Any]], object],
        remember_as: str | None,
    ) -> Any:
        """Leaves as it was every array that is named in `restored`, or that the kernel both reads and writes."""
        # The compiler lets go of the interpreter's lock, so configs compile side by side.
        with ThreadPoolExecutor() as pool:
            compiled = list(pool.map(self._compile, configs))
        sound = [(c, k) for c, k in zip(configs, compiled, strict=True) if not isinstance(k, CompilationError)]
        if not sound:
            raise compiled[0]
        config, kernel = sound[self._best(sound, restored, before, after, remember_as)]
        if isinstance(kernel, CompiledKernel):
            kernel.warn_of_heavy_spills()
        return config

    def _best(
        self,
        sound: list[tuple[Any, Any]],
        restored: Iterable[str],
        before: Callable[[dict[str, Any]], object],
        after: Callable[[dict[str, Any]], object],
        remember_as: str | None,
    ) -> int:
        """The winner's place among pairs of a config and its kernel."""
        ours = [kernel for _, kernel in sound if isinstance(kernel, CompiledKernel)]
        machine = _cache.processor() if self._device == CPU else _cuda.name(self._device)
        name = _cache.key("tuning", remember_as, machine, [kernel.hash for kernel in ours], len(sound))
        if len(sound) == 1 or not self.can_measure():
            return 0
        if remember_as is not None and (known := _cache.read(name)):
            return int(known)

        updated = self._updated(ours)
        with contextlib.ExitStack() as stack:
            saved = (array for name, array in self._arrays if name in updated or name in restored)
            restores = [stack.enter_context(_saved(array, self._stream)) for array in saved]
            on_cpu = self._device == CPU
            measure = _time_on_cpu if on_cpu else stack.enter_context(_cuda.stopwatch(self._device, self._stream))
            times = [self._time(config, measure, restores, before, after) for config, _ in sound]
        best = times.index(min(times))
        if remember_as is not None:
            _cache.write(name, str(best).encode())
        return best

    def _time(
        self,
        config: Any,
        measure: Callable[[Callable[[], object]], float],
        restores: list[Callable[[], object]],
        before: Callable[[dict[str, Any]], object],
        after: Callable[[dict[str, Any]], object],
    ) -> float:
        named = self.named | config.all_kwargs()
        times: list[float] = []
        while len(times) < _LEAST_RUNS or (len(times) < _MOST_RUNS and sum(times[1:]) < _SECONDS_PER_CONFIG):
            if config.pre_hook:
                config.pre_hook(named)
            before(named)
            times.append(measure(lambda: self._run(config)))
            after(named)
            for restore in restores:
                restore()
        # The first launch loads the code.
        return statistics.median(times[1:])


class _Wrapper:
    """A kernel under a decorator."""

    def __init__(self, kernel: Any) -> None:
        self.fn, self.arg_names = kernel, kernel.arg_names
        self.__name__, self.__doc__ = getattr(kernel, "__name__", "kernel"), kernel.__doc__

    def _launch(self, grid: Any, /, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(self._launch, grid)

    def run(self, *arguments: Any, grid: Any, warmup: bool = False, **keywords: Any) -> Any:
        return self._launch(... if warmup else grid, *arguments, **keywords)

    def warmup(self, *arguments: Any, grid: Any = None, **keywords: Any) -> Any:
        return self._launch(..., *arguments, **keywords)


class Heuristics(_Wrapper):
    def __init__(self, kernel: Any, values: dict[str, Callable[[dict[str, Any]], Any]]) -> None:
        super().__init__(kernel)
        self.values = values

    def _launch(self, grid: Any, /, *arguments: Any, **keywords: Any) -> Any:
        named = dict(zip(self.arg_names, arguments, strict=False), **keywords)
        for name, compute in self.values.items():
            named[name] = keywords[name] = compute(named)
        return self.fn[grid](*arguments, **keywords)


class Autotuner(_Wrapper):
    """`best_config` is that of the last launch, and `cache` has the choice for each key."""

    def __init__(
        self,
        kernel: Any,
        configs: Sequence[Any],
        key: Sequence[str],
        prune_configs_by: dict[str, Any] | None = None,
        reset_to_zero: Sequence[str] | None = None,
        restore_value: Sequence[str] | None = None,
        pre_hook: Callable[..., object] | None = None,
        post_hook: Callable[..., object] | None = None,
        warmup: object = None,
        rep: object = None,
        use_cuda_graph: object = None,
        do_bench: object = None,
        cache_results: bool = True,
    ) -> None:
        super().__init__(kernel)
        self.configs, self.keys = list(configs) or [Config({})], list(key)
        self.cache: dict[tuple[Any, ...], Any] = {}
        self.best_config: Any = None
        self._pruning, self._zeroed, self._restored = prune_configs_by or {}, reset_to_zero or (), restore_value or ()
        self._pre_hook, self._post_hook, self._cache_results = pre_hook, post_hook, cache_results
        self._key_places = [(name, self.arg_names.index(name)) for name in self.keys if name in self.arg_names]

    def _launch(self, grid: Any, /, *arguments: Any, **keywords: Any) -> Any:
        values = [arguments[at] if at < len(arguments) else keywords.get(name) for name, at in self._key_places]
        arrays = [value for value in (*arguments, *keywords.values()) if hasattr(value, "dtype")]
        key = (*values, *[array.dtype for array in arrays], getattr(arrays[0], "device", None) if arrays else None)
        config = self.best_config = self.cache.get(key) or self._choose(key, grid, arguments, keywords)
        if config.pre_hook and grid is not ...:
            config.pre_hook(dict(zip(self.arg_names, arguments, strict=False), **keywords, **config.all_kwargs()))
        return self.fn[grid](*arguments, **keywords, **config.all_kwargs())

    def _pruned(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
        configs, positional = self.configs, dict(zip(self.arg_names, arguments, strict=False))
        if prune := self._pruning.get("early_config_prune"):
            configs = list(prune(configs, positional, **keywords))
            if not configs:
                raise ValueError(f"early_config_prune left {self.__name__} no config")
        if model := self._pruning.get("perf_model"):
            count = self._pruning.get("top_k", 1.0)
            count = count if isinstance(count, int) else max(1, int(len(self.configs) * count))
            configs = sorted(configs, key=lambda c: model(**positional, **keywords, **c.all_kwargs()))[:count]
        return configs

    def _choose(self, key: tuple[Any, ...], grid: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        configs = self._pruned(arguments, keywords) if len(self.configs) > 1 else self.configs
        if grid is ...:
            return configs[0]
        if len(self.configs) == 1:
            return self.cache.setdefault(key, configs[0])
        trial = Trial(self.fn, arguments, keywords, grid)

        def before(named: dict[str, Any], **how: bool) -> None:
            if self._pre_hook:
                self._pre_hook(named, **how)
            else:
                trial.zero(self._zeroed)

        def after(named: dict[str, Any]) -> object:
            return self._post_hook and self._post_hook(named, exception=None)

        best = trial.fastest(configs, self._restored, before, after, repr(key) if self._cache_results else None)
        before(trial.named | best.all_kwargs(), reset_only=True)
        if trial.can_measure():
            self.cache[key] = best
        return best


def autotune(configs: Sequence[Any], key: Sequence[str], *others: Any, **options: Any) -> Callable[[Any], Autotuner]:
    """Times the configs whenever the arguments named in `key`, or the arrays' types, are new, and keeps the fastest."""
    return lambda kernel: Autotuner(kernel, configs, key, *others, **options)


def heuristics(values: dict[str, Callable[[dict[str, Any]], Any]]) -> Callable[[Any], Heuristics]:
    """Computes each named argument from the others, which its function gets as a dict."""
    return lambda kernel: Heuristics(kernel, values)
