"""The cache on disk, between processes; and what is compiled when, for a GPU."""

import os

import pytest

from tritonc import _cache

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


def test_each_answer_of_python_has_its_own_entry(python, tmp_path):
    source = SCRIPT.replace("STEP = 3", 'import os; step = lambda: int(os.environ["STEP"])').replace("STEP)", "step())")
    printed = [python(source, TRITONC_CACHE_DIR=str(tmp_path / "cache"), STEP=step).finish() for step in "34534"]
    assert printed == ["9 1", "12 1", "15 1", "9 0", "12 0"]


def test_the_entries_that_were_used_longest_ago_make_room(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITONC_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITONC_CACHE_SIZE", "100K")
    (tmp_path / "notes.txt").write_text("not the cache's")
    names = [_cache.key(number) for number in range(40)]
    for number, name in enumerate(names):
        _cache.write(name, bytes(8000))
        os.utime(tmp_path / name, (number, number))
        assert _cache.read(names[0]) and sum(path.stat().st_size for path in tmp_path.iterdir()) <= 100 * 1024
    assert _cache.read(names[-1]) and not _cache.read(names[1]) and (tmp_path / "notes.txt").exists()
    monkeypatch.setenv("TRITONC_CACHE_SIZE", "plenty")
    with pytest.raises(ValueError, match="TRITONC_CACHE_SIZE must be a size"):
        _cache.write(names[0], b"")


ON_THE_MOCK = """
    import ctypes, os
    import numpy as np
    import tritonc
    import tritonc.language as tl

    compiles = []
    compile_ = tritonc._native.compile
    tritonc._native.compile = lambda *arguments: compiles.append(dict(arguments[2])) or compile_(*arguments)
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuInit(0)
    tritonc._cuda.target = lambda device: "sm_90a"
    tritonc._cuda.device_at = lambda address: 0

    class Memory:
        dtype = "int32"

        def __init__(self, values):
            self.values, self.address = np.array(values, np.int32), ctypes.c_uint64()
            self.size = ctypes.c_size_t(self.values.nbytes)
            tritonc._cuda._call("cuMemAlloc_v2", ctypes.byref(self.address), self.size)
            tritonc._cuda._call("cuMemcpyHtoD_v2", self.address, self.values.ctypes, self.size)

        def data_ptr(self):
            return self.address.value

        def read(self):
            tritonc._cuda._call("cuMemcpyDtoH_v2", self.values.ctypes, self.address, self.size)
            return self.values

    @tritonc.jit(do_not_specialize=["step"])
    def gather(x, out, step):
        i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(out + i, tl.load(x + i * step) + OFFSET)

    OFFSET = 1
    context = tritonc._cuda.entered(0)
    context.__enter__()
    x, out = Memory(range(4096)), Memory([0] * 1024)
"""


def test_other_entries_are_compiled_when_a_launch_needs_one(python, mock_cuda, tmp_path):
    source = f"""{ON_THE_MOCK}
    for step in (1, 1, 3, 1, 2):
        compiled = gather[1,](x, out, step)
        assert (out.read() == 1 + step * np.arange(1024)).all()
        print(len(compiles), end=" ")
    print(["only-for" in options for options in compiles])
    """
    environment = mock_cuda | {"TRITONC_CACHE_DIR": str(tmp_path / "cache")}
    assert python(source, **environment).finish() == "1 1 2 2 2 [True, False]"
    assert python(source, **environment).finish() == "0 0 0 0 0 []"


def test_later_entries_have_the_values_that_the_first_had(python, mock_cuda, tmp_path):
    source = f"""{ON_THE_MOCK}
    compiled = gather[1,](x, out, 1)
    OFFSET = 100
    compiled.run(1, 1, 1, 0, None, None, None, None, None, x, out, 3)
    print(out.read()[1], len(compiles))
    gather[1,](x, out, 3, launch_pdl=True, launch_cooperative_grid=True)
    print(out.read()[1], {{"dependent-launch", "cooperative"}} <= set(compiles[-1]))
    """
    assert python(source, **mock_cuda, TRITONC_CACHE_DIR=str(tmp_path / "cache")).finish() == "4 2\n103 True"


@pytest.mark.parametrize("has_triton", [True, False])
def test_a_ptxas_that_is_too_old_gives_way(python, mock_cuda, tmp_path, has_triton):
    (tmp_path / "ptxas").write_text("#!/bin/sh\necho 'ptxas fatal : Unsupported .version'\nexit 255\n")
    (tmp_path / "ptxas").chmod(0o755)
    source = f"""{ON_THE_MOCK}
    if not {has_triton}:
        os.sys.modules["triton"] = None
    gather[1,](x, out, 2)
    print(out.read()[1], compiles[0]["ptxas"], compiles[-1]["ptxas"])
    """
    places = {"PATH": str(tmp_path), "CUDA_HOME": str(tmp_path), "TRITONC_CACHE_DIR": str(tmp_path / "cache")}
    value, first, last = python(source, **mock_cuda, **places).finish().split()
    assert (value, first) == ("3", str(tmp_path / "ptxas"))
    assert last.endswith("triton/backends/nvidia/bin/ptxas" if has_triton else "none")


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
