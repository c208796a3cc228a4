"""Rehearses `run.py` with no GPU, on small CPU tensors. The times mean nothing.

With `REAL_DRY=compile`, tritonc compiles each kernel for an H100 and launches none. With `REAL_DRY=cpu`, it runs them
on the CPU. Either way, Triton only takes them through its front end. Inductor is left out of `torch.compile`.
"""

import os
import types
from typing import Any
from unittest import mock

import measure
import torch
import triton
from triton.backends.compiler import GPUTarget

H100 = types.SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    major=9,
    minor=0,
    multi_processor_count=132,
    warp_size=32,
    max_threads_per_multi_processor=2048,
    shared_memory_per_block_optin=232448,
    total_memory=80 << 30,
    L2_cache_size=50 << 20,
)


class _Unlaunched(Exception):
    """Stands for a compiled kernel whose launches do nothing."""

    def __getitem__(self, grid: Any) -> Any:
        return lambda *arguments, **keywords: None


def _pretend_torch() -> None:
    vars(torch.cuda).update(
        get_device_properties=lambda *device: H100,
        get_device_capability=lambda *device: (9, 0),
        get_device_name=lambda *device: H100.name,
        current_device=lambda: 0,
        device_count=lambda: 1,
        synchronize=lambda *device: None,
        is_current_stream_capturing=lambda: False,
        _exchange_device=lambda device: -1,
        _maybe_exchange_device=lambda device: -1,
        _get_device_index=lambda *device, **options: 0,
    )
    tensor = torch.tensor
    vars(torch).update(tensor=lambda *arguments, device=None, **keywords: tensor(*arguments, **keywords))
    torch.Tensor.is_cuda = property(lambda self: True)
    vars(measure).update(milliseconds=lambda call, rounds: 1.0, kernels=lambda call, rounds: {})
    limits = {"max_shared_mem": H100.shared_memory_per_block_optin, "multiprocessor_count": 132}
    driver = types.SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        utils=types.SimpleNamespace(get_device_properties=lambda device: limits),
    )
    triton.runtime.driver.set_active(driver)


def _front_end(function: Any, key: Any, signature: Any, device: int, constants: Any, options: Any, *rest: Any) -> None:
    _, _, target, backend, _ = function.device_caches[device]
    context = triton._C.libtriton.ir.context()
    triton._C.libtriton.ir.load_dialects(context)
    backend.load_dialects(context)
    if key not in (seen := vars(function).setdefault("_seen", set())):
        source = triton.compiler.ASTSource(function, signature, constants, rest[0])
        source.make_ir(target, options, backend.get_codegen_implementation(options), backend.get_module_map(), context)
        seen.add(key)


def _compile_only() -> None:
    from tritonc import _compile, _cuda, _kernel, _reference

    def construct_for_h100(kernel: Any, *request: Any) -> None:
        construct(kernel, *request[:4], 0, request[5])

    construct: Any = _compile.CompiledKernel.__init__
    bind = _kernel.Kernel.__getitem__
    vars(_cuda).update(target=lambda device: "sm_90a")
    vars(_compile).update(_gpu_code=lambda *arguments: types.SimpleNamespace())
    mock.patch.object(_compile.CompiledKernel, "__init__", construct_for_h100).start()
    mock.patch.object(_compile.CompiledKernel, "run", lambda *arguments: None).start()
    vars(_reference).update(run=lambda *arguments: _Unlaunched())
    mock.patch.object(_kernel.Kernel, "__getitem__", lambda kernel, grid: bind(kernel, ...)).start()


def pretend(side: str) -> None:
    _pretend_torch()
    if side == "Triton":
        run = triton.JITFunction.run
        triton.JITFunction._do_compile = _front_end
        triton.compiler.CompiledKernel = _Unlaunched
        triton.JITFunction.run = lambda *arguments, **keywords: run(*arguments, **keywords) or _Unlaunched()
    elif os.environ["REAL_DRY"] == "compile":
        _compile_only()
