"""The CUDA driver, for what is not a launch: asking about a device, copying and timing."""

import ctypes
import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

_L2_BYTES, _MAJOR, _MINOR = 38, 75, 76
_DEVICE_ORDINAL = 9
# By Triton's names.
_PROPERTIES = {"max_shared_mem": 97, "max_num_regs": 12, "multiprocessor_count": 16, "warpSize": 10}
_PROPERTIES |= {"sm_clock_rate": 13, "mem_clock_rate": 36, "mem_bus_width": 37}
_MOST_FILLER_BYTES = 256_000_000


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    return driver if driver.cuInit(0) == 0 else None


def is_available() -> bool:
    return _driver() is not None


def _call(name: str, *arguments: Any) -> None:
    driver = _driver()
    if driver is None:
        raise RuntimeError("the data are on a GPU, but the CUDA driver finds none")
    if result := getattr(driver, name)(*arguments):
        text = ctypes.c_char_p(b"unknown error")
        driver.cuGetErrorString(result, byref(text))
        raise RuntimeError(f"{name} failed: {(text.value or b'').decode()}")


def _attribute(attribute: int, device: int) -> int:
    value = c_int()
    _call("cuDeviceGetAttribute", byref(value), attribute, device)
    return value.value


def architecture(device: int) -> int:
    return 10 * _attribute(_MAJOR, device) + _attribute(_MINOR, device)


def properties(device: int) -> dict[str, int]:
    return {name: _attribute(attribute, device) for name, attribute in _PROPERTIES.items()}


@functools.cache
def target(device: int) -> str:
    """The newest target whose code the device runs."""
    sm = architecture(device)
    if sm < 75:
        raise RuntimeError(f"GPU {device} is an sm_{sm}, but tritonc needs sm_75 or later")
    exact = {87: "sm_87"} | {own: f"sm_{own}a" for own in (90, 100, 103, 110, 120, 121)}
    return exact.get(sm) or f"sm_{max(older for older in (75, 80, 86, 89, 120) if older <= sm)}"


@functools.cache
def name(device: int) -> str:
    text = ctypes.create_string_buffer(256)
    _call("cuDeviceGetName", text, len(text), device)
    return text.value.decode()


def device_at(address: int) -> int | None:
    """The GPU that owns some memory, or that has pinned it."""
    driver, ordinal = _driver(), c_int()
    is_known = driver and driver.cuPointerGetAttribute(byref(ordinal), _DEVICE_ORDINAL, c_uint64(address)) == 0
    return ordinal.value if is_known else None


def torch_in_use() -> Any:
    """The module torch, if it has been used on a GPU."""
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_initialized() else None


def stream_finder(device: int, of_cupy: bool = False) -> Callable[[], int]:
    """A function that gives the current stream: CuPy's if that is asked for, else torch's, else the default one."""
    if of_cupy:
        return lambda: int(sys.modules["cupy"].cuda.get_current_stream(device).ptr)
    if torch := torch_in_use():
        return functools.partial(torch._C._cuda_getCurrentRawStream, device)
    return lambda: torch._C._cuda_getCurrentRawStream(device) if (torch := torch_in_use()) else 0


@functools.cache
def _primary_context(device: int) -> c_void_p:
    context = c_void_p()
    _call("cuDevicePrimaryCtxRetain", byref(context), device)
    return context


@contextmanager
def entered(device: int) -> Iterator[None]:
    _call("cuCtxPushCurrent_v2", _primary_context(device))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


def is_out_of_memory(error: Exception) -> bool:
    """The driver, a launch and torch all say so in the same words."""
    return isinstance(error, MemoryError) or "out of memory" in str(error)


@contextmanager
def allocated(device: int, size: int) -> Iterator[int]:
    """Memory for any stream. Where the driver has none left, torch may hold some that it does not use."""
    address, borrowed = c_uint64(), None
    with entered(device):
        try:
            _call("cuMemAlloc_v2", byref(address), c_size_t(size))
        except RuntimeError as error:
            if not is_out_of_memory(error) or not (torch := torch_in_use()):
                raise
            borrowed = torch.empty(size, dtype=torch.uint8, device=f"cuda:{device}")
            address.value = borrowed.data_ptr()
            _call("cuCtxSynchronize")
        try:
            yield address.value
        finally:
            _call("cuCtxSynchronize")
            if borrowed is None:
                _call("cuMemFree_v2", address)


def copy(device: int, stream: int, to: int, start: int, size: int) -> None:
    with entered(device):
        _call("cuMemcpyAsync", c_uint64(to), c_uint64(start), c_size_t(size), c_void_p(stream))


def zero(device: int, stream: int, to: int, size: int) -> None:
    with entered(device):
        _call("cuMemsetD8Async", c_uint64(to), 0, c_size_t(size), c_void_p(stream))


def is_capturing(device: int, stream: int) -> bool:
    status = c_int()
    with entered(device):
        _call("cuStreamIsCapturing", c_void_p(stream), byref(status))
    return status.value != 0


@contextmanager
def stopwatch(device: int, stream: int) -> Iterator[Callable[[Callable[[], object]], float]]:
    """Gives a function that times a launch in seconds. Clearing the cache first also keeps the GPU busy while the
    host enqueues, so the host's time is not counted."""
    start, end, milliseconds = c_void_p(), c_void_p(), c_float()
    size = min(4 * _attribute(_L2_BYTES, device), _MOST_FILLER_BYTES)

    def measure(launch: Callable[[], object]) -> float:
        zero(device, stream, filler, size)
        _call("cuEventRecord", start, c_void_p(stream))
        launch()
        _call("cuEventRecord", end, c_void_p(stream))
        _call("cuEventSynchronize", end)
        _call("cuEventElapsedTime", byref(milliseconds), start, end)
        return milliseconds.value / 1000

    with entered(device), allocated(device, size) as filler:
        _call("cuEventCreate", byref(start), 0)
        _call("cuEventCreate", byref(end), 0)
        try:
            yield measure
        finally:
            _call("cuEventDestroy_v2", start)
            _call("cuEventDestroy_v2", end)
