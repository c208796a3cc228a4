"""Runs programs on a GPU, through the C function of a built library or through Triton, which checks the model.

A CUDA context takes far longer to make than a program to run, so one child process keeps it. A fault spoils the
context, and the child is then replaced."""

import ctypes
import importlib.util
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from blocks import BF16, E4M3, E5M2
from program import alias_of, difference, failure, initial

MOST_SECONDS = 60


@cache
def decoded(dtype):
    """The value of each bit pattern of a float that numpy lacks, up to the largest, and then of their negatives."""
    exponent, fraction = np.divmod(np.arange(1 << dtype.bits - 1), 1 << dtype.digits - 1)
    significand = fraction + (exponent > 0) * 2.0 ** (dtype.digits - 1)
    values = np.ldexp(significand, np.maximum(exponent, 1) - 1 + dtype.least_exponent - dtype.digits)
    values = np.where(values > dtype.largest, np.inf, values)
    return np.concatenate([values, -values])


def encode(array):
    data, dtype = initial(array), array.dtype
    if dtype not in (BF16, E4M3, E5M2):
        return data
    half = 1 << dtype.bits - 1
    return (np.searchsorted(decoded(dtype)[:half], np.abs(data)) + half * (data < 0)).astype(f"u{dtype.bits // 8}")


def first_difference(arrays, results):
    for name, data in results.items():
        array = arrays[name]
        if fault := difference(array, decoded(array.dtype)[data] if array.dtype in (BF16, E4M3, E5M2) else data):
            return fault
    return None


def arguments_of(program, arrays):
    """Each pointer as its array's name and the bytes that it lies past the start."""
    for name, value in program.arguments.items():
        if isinstance(value, str):
            owner, shift = alias_of(name, value)
            value = owner, (shift - arrays[owner].extent()[0]) * max(arrays[owner].dtype.bits // 8, 1)
        yield name, value


# ---- In the child ----


@cache
def driver():
    cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    if cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) or cuda.cuCtxSetCurrent(context):
        raise RuntimeError("there is no GPU")
    return cuda


def call(library, name, *arguments):
    if code := getattr(library, name)(*arguments):
        raise RuntimeError(f"{name} returned {code}")


def call_library(path, grid, values, data, written):
    cuda, addresses = driver(), {name: ctypes.c_uint64() for name in data}
    for name, array in data.items():
        call(cuda, "cuMemAlloc_v2", ctypes.byref(addresses[name]), ctypes.c_size_t(array.nbytes))
        call(cuda, "cuMemcpyHtoD_v2", addresses[name], array.ctypes, ctypes.c_size_t(array.nbytes))
    values = [addresses[value[0]].value + value[1] if isinstance(value, tuple) else value for value in values]
    values = [ctypes.c_float(value) if isinstance(value, float) else ctypes.c_int64(value) for value in values]
    call(ctypes.CDLL(path), "kernel", None, *(*grid, 1, 1)[:3], *values)
    call(cuda, "cuCtxSynchronize")
    for name, array in data.items():
        if name in written:
            call(cuda, "cuMemcpyDtoH_v2", array.ctypes, addresses[name], ctypes.c_size_t(array.nbytes))
        call(cuda, "cuMemFree_v2", addresses[name])
    return {name: data[name] for name in written}


def call_triton(path, grid, values, data, written, types):
    import torch
    import triton

    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    tensors = {name: torch.from_numpy(array.view(np.uint8)).cuda() for name, array in data.items()}
    values = [tensors[v[0]][v[1] :].view(getattr(torch, types[v[0]])) if isinstance(v, tuple) else v for v in values]
    spec = importlib.util.spec_from_file_location("k", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.kernel[tuple(grid)](*values)
    torch.cuda.synchronize()
    return {name: tensors[name].cpu().numpy().view(data[name].dtype) for name in written}


def serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    while sys.stdin.buffer.peek():
        function, arguments = pickle.load(sys.stdin.buffer)
        signal.alarm(MOST_SECONDS)
        try:
            reply = function(*arguments)
        except Exception as error:  # Triton's errors have no common class
            reply = f"error: {type(error).__name__}: {' '.join(str(error).split())[-200:]}"
        signal.alarm(0)
        pickle.dump(reply, replies)
        replies.flush()


# ---- In the campaign ----


@cache
def child():
    command = [sys.executable, "-c", "import on_gpu; on_gpu.serve()"]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, cwd=Path(__file__).parent, **streams)


def check_in_child(function, path, program, values, arrays, *more):
    data = {name: encode(array) for name, array in arrays.items()}
    written = [name for name, array in arrays.items() if array.is_written]
    pickle.dump((function, (str(path), program.grid, values, data, written, *more)), child().stdin)
    child().stdin.flush()
    reply = pickle.load(child().stdout) if child().stdout.peek() else "error: it crashed or did not end"
    if isinstance(reply, dict):
        return first_difference(arrays, reply)
    if "CompilationError" not in reply and "OutOfResources" not in reply:
        child().kill()
        child().wait()
        child.cache_clear()
    return reply


def signature(program, arrays):
    """With the promises that `tritonc run` would make."""
    constexprs = program.constexprs()
    for name, value in arguments_of(program, arrays):
        if name in constexprs:
            yield str(value)
            continue
        if isinstance(value, tuple):
            kind, value = "*" + arrays[value[0]].dtype.short, value[1] + 16
        elif isinstance(value, bool | float):
            kind, value = "i1" if isinstance(value, bool) else "fp32", 2
        else:
            kind = "i64" if f"{name}: tl.int64" in program.source or not -(2**31) <= value < 2**31 else "i32"
        yield kind + ("" if "--no-hints" in program.options else ":1" if value == 1 else ":16" * (value % 16 == 0))


def check_library(tritonc, program, arrays, target):
    """What went wrong, or None; and what `--explain` said."""
    target, *options = target.split("+")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "k.tri").write_text(program.source)
        words = [tritonc, "k.tri", "-n", "kernel", "-t", target, "-s", ", ".join(signature(program, arrays))]
        words += [w for o in program.options if o.startswith(("-w", "-ns", "--dependent-launch")) for w in o.split()]
        words += [f"--{name}" for name in options]
        done = subprocess.run([*words, "--explain", "-o", "k.so"], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            return failure(done), done.stderr
        values = [value for name, value in arguments_of(program, arrays) if name not in program.constexprs()]
        return check_in_child(call_library, folder / "k.so", program, values, arrays), done.stderr


def check_triton(program, arrays):
    names = {"int1": "bool", E4M3.name: "float8_e4m3fn", E5M2.name: "float8_e5m2"}
    types = {name: names.get(array.dtype.name, array.dtype.name) for name, array in arrays.items()}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "k.py"
        path.write_text(f"import triton\nimport triton.language as tl\n\n{program.source}")
        values = [value for _, value in arguments_of(program, arrays)]
        return check_in_child(call_triton, path, program, values, arrays, types)
