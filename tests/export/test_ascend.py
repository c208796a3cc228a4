"""The Ascend workflow, against the mocks in mock/, which run the real .npubin files under qemu."""

import ctypes
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

MOCK = Path(__file__).with_name("mock")
TYPES = {0: np.float32, 1: np.float16, 7: np.int32, 13: np.complex64}
RANDOM = np.random.default_rng(0)


class Operand(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in ("type", "format", "rank")]
    _fields_ += [("sizes", ctypes.c_int64 * 8), ("address", ctypes.c_void_p)]

    def shape(self):
        return tuple(self.sizes[: self.rank])

    def array(self):
        dtype = np.dtype(TYPES[self.type])
        memory = (ctypes.c_char * (dtype.itemsize * int(np.prod(self.shape())))).from_address(self.address)
        return np.frombuffer(memory, dtype).reshape(self.shape())


@pytest.fixture(scope="module")
def toolkit(tmp_path_factory):
    """The mock, laid out as CANN is."""
    home = tmp_path_factory.mktemp("toolkit")
    (home / "include").symlink_to(MOCK / "include")
    (home / "lib64").mkdir()
    shared = ["c++", "-std=c++17", "-Wall", "-Werror", "-shared", "-fPIC", "-D_GLIBCXX_USE_CXX11_ABI=0", "-I../include"]
    cc = "cc" if platform.machine() == "aarch64" else "aarch64-linux-gnu-gcc"
    for command in (
        [*shared, MOCK / "ascendcl.cpp", "-o", "libascendcl.so", "-Wl,-soname,libascendcl.so"],
        [*shared, MOCK / "engine.cpp", "-o", "liblowering.so", "-Wl,-soname,liblowering.so", "-L.", "-lascendcl"],
        ["cc", "-fPIC", "-c", MOCK / "registry.c"],
        ["ar", "rc", "libcustom_op_registry_static.a", "registry.o"],
        [cc, MOCK / "aicpu.c", "-o", "../aicpu"],
    ):
        subprocess.run(command, cwd=home / "lib64", check=True)
    return home


@pytest.fixture(scope="module")
def package(export, toolkit):
    environment = {"ASCEND_HOME_PATH": str(toolkit), "CFLAGS": "-Wall -Werror", "CXXFLAGS": "-Wall -Werror"}
    return export("npu", "--to", "ascend", files=["basic.ops"], env=environment)


@pytest.fixture(scope="module")
def engine(package, toolkit):
    emulator = "" if platform.machine() == "aarch64" else "qemu-aarch64 -cpu cortex-a76 -L /usr/aarch64-linux-gnu "
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(toolkit)
        patch.setenv("MOCK_AICPU", emulator + "./aicpu")
        patch.setenv("ASCEND_CUSTOM_OPP_PATH", str(package / "opp"))
        ctypes.CDLL(toolkit / "lib64/libascendcl.so")
        library = ctypes.CDLL(toolkit / "lib64/liblowering.so")
        for name in "start", "infer", "load", "replay":
            getattr(library, f"engine_{name}").restype = ctypes.c_bool
        assert library.engine_start()
        yield library


def infer(engine, name, shapes, outputs=1, dtype=np.float32):
    """The operands, or None."""
    number = next(number for number, own in TYPES.items() if own == dtype)
    operands = (Operand * (len(shapes) + outputs))(*[Operand(number, 0, len(shape), shape) for shape in shapes])
    return operands if engine.engine_infer(name, operands, len(shapes), outputs) else None


def softmax(x):
    return [np.exp(x) / np.exp(x).sum(-1, keepdims=True)]


def raise_columns(x):
    return [x + 1.5, (x + 1.5).reshape(-1, 3, 2).sum((0, 2))]


@pytest.mark.parametrize(
    ("name", "shapes", "dtype", "expected"),
    [
        (b"NpuAdd", [(8, 2048)] * 2, np.float32, lambda x, y: [x + y]),
        (b"NpuAdd", [(1001,)] * 2, np.float16, lambda x, y: [x + y]),
        (b"NpuAdd", [(0, 3)] * 2, np.float32, lambda x, y: [x + y]),
        (b"NpuSoftmax", [(2, 3, 100)], np.float32, softmax),
        (b"NpuSoftmax", [(5, 9)], np.float32, softmax),
        (b"NpuMatmul", [(37, 50), (50, 70)], np.float32, lambda a, b: [a @ b]),
        (b"NpuMatmul", [(300, 20), (20, 400)], np.float32, lambda a, b: [a @ b]),
        (b"NpuMatmulLeft", [(37, 70), (50, 70)], np.float32, lambda d_c, b: [d_c @ b.T]),
        (b"NpuRaiseColumns", [(9, 6)], np.float32, raise_columns),
    ],
)
def test_an_offloaded_graph_is_replayed(engine, name, shapes, dtype, expected):
    count = 2 if expected is raise_columns else 1
    operands = infer(engine, name, shapes, count, dtype)
    assert engine.engine_load(name, operands, len(shapes), count, 0)
    arrays = [operand.array() for operand in operands]
    for _ in range(2):
        inputs = [RANDOM.standard_normal(shape).astype(dtype) for shape in shapes]
        for i, values in enumerate(inputs):
            arrays[i][...] = values
        assert engine.engine_replay()
        for array, values in zip(arrays, inputs + expected(*inputs), strict=True):
            np.testing.assert_allclose(array, values, atol=1e-5, rtol=1e-5, strict=True)


def test_the_npubin_is_loaded_once_for_each_device(engine, package, tritonc, capfd):
    operands = infer(engine, b"NpuAddBackward", [(4,)], 2)
    for device in 0, 1, 0, 1:
        assert engine.engine_load(b"NpuAddBackward", operands, 1, 2, device)
    loads = [line.split() for line in capfd.readouterr().err.splitlines()]
    assert [words[-1] for words in loads] == ["0", "1"]
    npubin = package / "npubin/add_backward-fp32.npubin"
    assert Path(loads[0][1]).read_bytes() == npubin.read_bytes()
    assert "add_backward" in tritonc("inspect", npubin).stdout


def test_an_offline_model_can_find_the_ops(package):
    (library,) = package.glob("opp/op_graph/lib/linux/*/libcust_opapi.so")
    assert b" T GetRegisteredCustomOpCreators" in subprocess.check_output(["nm", "-D", library])


def test_shapes_that_are_not_known(engine):
    assert infer(engine, b"NpuMatmul", [(-1, 5), (5, 7)])[2].shape() == (-1, 7)
    assert infer(engine, b"NpuSoftmax", [(-2,)])[1].shape() == (-2,)


def test_refusals_name_their_cause(engine, capfd, monkeypatch):
    assert not infer(engine, b"NpuMatmul", [(3, 4), (5, 6)])
    assert "'b' has the shape [5, 6], but must be [K, N]" in capfd.readouterr().err
    assert not infer(engine, b"NpuAdd", [(3,), (3,)], dtype=np.complex64)
    assert "'x' is of a type that no kernel takes" in capfd.readouterr().err
    operands = infer(engine, b"NpuAdd", [(3,), (3,)])
    monkeypatch.setenv("MOCK_REFUSES", "1")
    assert not engine.engine_load(b"NpuAdd", operands, 2, 1, 5)
    assert "may require signed operators" in capfd.readouterr().err
    operands[1].format = 1
    assert not engine.engine_load(b"NpuAdd", operands, 2, 1, 0)
    assert "storage format of y" in capfd.readouterr().err


def test_the_install_layout(package, toolkit):
    supported = json.loads((package / "opp/framework/tensorflow/npu_supported_ops.json").read_text())
    assert len(supported) == 9 and supported["NpuMatmul"] == {"isGray": False, "isHeavy": False}
    headers = sorted((package / "opp/op_graph/include").iterdir())
    assert [header.stem for header in headers] == sorted(supported)
    subprocess.run(["c++", "-std=c++17", "-fsyntax-only", "-w", f"-I{toolkit}/include", "-xc++", *headers], check=True)


def test_the_cmake_project_installs_into_that_layout(package, toolkit, tmp_path):
    configure = ["-S", package / "src", "-B", "build", f"-DASCEND_HOME_PATH={toolkit}", "-DCMAKE_BUILD_TYPE=None"]
    for words in configure, ["--build", "build"], ["--install", "build", "--prefix", "opp"]:
        subprocess.run(["cmake", *words], cwd=tmp_path, check=True)
    (library,) = tmp_path.glob("opp/**/*.so")
    assert (package / library.relative_to(tmp_path)).is_file()


OFFLOAD = """
import os, sys
from npu import offload

config = offload.session_config(dynamic_shapes=True).graph_options.rewrite_options
(optimizer,) = config.custom_optimizers
print(optimizer.name, optimizer.parameter_map["compile_dynamic_mode"].b, config.remapping, config.memory_optimization)
sys.argv[1:] = ["add", "x.npy", "x.npy"]
print(offload.main())
"""


def test_the_offload_script(package):
    """Without the vendor's adapter, TensorFlow passes over its optimizer, and runs the op's CPU kernel."""
    adapter = package.parent / "npu_device/compat"
    (adapter / "v1").mkdir(parents=True)
    (adapter / "__init__.py").write_text("def enable_v1():\n    print('v1')")
    (adapter / "v1/npu_init.py").write_text("import os\nprint(os.environ['ASCEND_CUSTOM_OPP_PATH'])")
    np.save(package.parent / "x.npy", np.ones((8, 2048), np.float32))
    environment = os.environ | {"ASCEND_CUSTOM_OPP_PATH": "/other"}
    done = subprocess.run(
        [sys.executable, "-c", OFFLOAD], cwd=package.parent, env=environment, capture_output=True, text=True
    )
    lines = [f"{package}/opp:/other", "v1", "NpuOptimizer True 2 2", "out agrees with the CPU", "0"]
    assert done.stdout.splitlines() == lines, done.stderr
