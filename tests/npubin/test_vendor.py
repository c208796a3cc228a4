"""Against the vendor's own: its header, which a wheel on PyPI has, and the meanings of Triton-Ascend."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
WHEEL, INCLUDE = "torch-npu==2.15.0.post1", "torch_npu/include/third_party/acl/inc"


def test_the_loader_declares_what_the_header_does(tmp_path):
    download = ["download", "--quiet", "--no-deps", "--only-binary", ":all:", "--python-version", "3.11"]
    subprocess.run([sys.executable, "-m", "pip", *download, "--dest", tmp_path, WHEEL], check=True)
    with zipfile.ZipFile(path := next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path, [name for name in wheel.namelist() if name.startswith(INCLUDE)])
    path.unlink()
    folders = ["-isystem", tmp_path / INCLUDE, "-I", HERE.parents[1] / "src"]
    subprocess.run(["c++", "-std=c++17", "-fsyntax-only", *folders, HERE / "vendor_header.cpp"], check=True)


def test_logical_operations_test_numbers_against_zero(tritonc):
    source = """
        @triton.jit
        def k(x, y, out):
            i = tl.arange(0, 4)
            tl.store(out + i, tl.load(x + i).logical_and(tl.load(y + i)))
            tl.store(out + 4 + i, tl.load(x + i).logical_or(tl.load(y + i)))
    """
    for dtype in np.int32, np.float32:
        x, y = np.array([[1, 0, -4, 0], [2, 6, 0, 0]], dtype)
        out = tritonc.run(source, dict(x=x, y=y, out=np.zeros(8, np.int32)), device="ascend")["out"]
        assert out.tolist() == [1, 0, 0, 0, 1, 1, 1, 0]


def test_a_maximum_may_propagate_nan_and_a_dot_takes_hf32(tritonc):
    source = """
        @triton.jit
        def k(x, out):
            i = tl.arange(0, 16)
            rows = tl.load(x + i[:, None] * 16 + i[None, :])
            tl.store(out + i, tl.max(rows, 1, propagate_nan=True))
            tl.store(out + 16 + i, tl.max(rows, 1, propagate_nan=tl.PropagateNan.NONE))
            tl.store(out + 32 + i, tl.sum(tl.dot(rows, tl.full((16, 16), 1, tl.float32), input_precision="hf32"), 1))
    """
    x = np.arange(256, dtype=np.float32).reshape(16, 16)
    x[3, 5] = np.nan
    out = tritonc.run(source, dict(x=x, out=np.zeros((3, 16), np.float32)), device="ascend")["out"]
    np.testing.assert_array_equal(out, [x.max(1), np.nanmax(x, 1), 16 * x.sum(1)])
    assert "ascend" in tritonc.error(source, "-s", "*fp32,*fp32")
