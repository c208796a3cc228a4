"""The cache on disk, between processes; and the package where Triton is not installed."""

from pathlib import Path

import numpy

SCRIPT = """
    import numpy as np
    import tritonc
    import tritonc.language as tl

    compiles = []
    compile_ = tritonc._native.compile
    tritonc._native.compile = lambda *arguments: compiles.append(1) or compile_(*arguments)
    STEP = 3

    @tritonc.jit
    def fill(out):
        tl.store(out + tl.arange(0, 4), tl.arange(0, 4) * STEP)

    out = np.zeros(4, np.int32)
    fill[1,](out)
    print(out[3], len(compiles))
"""


def test_shared_between_processes_and_healed(python, tmp_path):
    cache = tmp_path / "cache"

    def start(source=None):
        return python(source, TRITONC_CACHE_DIR=str(cache))

    assert {racer.finish() for racer in [start(SCRIPT), start(), start()]} <= {"9 0", "9 1"}
    (entry,) = cache.iterdir()
    assert start().finish() == "9 0"
    whole = entry.read_bytes()
    for damaged in (whole[:100], whole[:-200] + bytes([whole[-200] ^ 1]) + whole[-199:]):
        entry.write_bytes(damaged)
        assert start().finish() == "9 1"
        assert entry.read_bytes() == whole
    assert start(SCRIPT.replace("STEP = 3", "STEP = 4")).finish() == "12 1"


def test_a_folder_that_cannot_be_made(python):
    assert python(SCRIPT, TRITONC_CACHE_DIR="script.py/cache").finish() == "9 1"


def test_a_script_for_triton_runs_where_there_is_none(python, tmp_path):
    (tmp_path / "site").mkdir()
    source = """
        import sys
        sys.path[:] = [path for path in sys.path if "site-packages" not in path] + ["site"]
        import tritonc
        tritonc.install()

        import numpy as np
        import triton
        import triton.language as tl
        from triton.language.extra.libdevice import tanh

        @triton.autotune([triton.Config({"BLOCK": 4})], key=[])
        @triton.jit
        def squash(x, BLOCK: tl.constexpr):
            at = x + tl.arange(0, triton.next_power_of_2(BLOCK))
            tl.store(at, tanh(tl.load(at)))

        x = np.arange(4.0)
        squash[triton.cdiv(4, 4),](x)
        print(triton.jit is tritonc.jit, np.allclose(x, np.tanh(np.arange(4))))
    """
    for name in ("numpy", "numpy.libs"):
        (tmp_path / "site" / name).symlink_to(Path(numpy.__file__).parents[1] / name)
    assert python(source).finish() == "True True"


def test_a_launch_on_a_second_gpu_loads_once_and_leaves_no_context(python, mock_cuda):
    script = """
    import ctypes
    import tritonc

    @tritonc.jit
    def nothing(n):
        pass

    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    driver.cuInit(0)
    tritonc._arguments.default_device = lambda: 1
    tritonc._cuda.target = lambda device: "sm_80"
    first, second = nothing[1,](5), nothing[1,](5)
    driver.cuCtxGetCurrent(ctypes.byref(context))
    print(first.code is second.code, context.value)
    """
    assert python(script, **mock_cuda).finish() == "True None"
