"""One program, with the calls of tritonc_device.h, on every device."""

import os
import subprocess
from pathlib import Path

import pytest

SOURCE = """
    @triton.jit
    def scale(x: "*fp32:16", y: "*fp32", n: "i32", TIMES: tl.constexpr):
        i = tl.program_id(0) * 64 + tl.arange(0, 64)
        tl.store(y + i, tl.load(x + i, mask=i < n) * TIMES, mask=i < n)
"""
MANIFEST = "{tritonc-kernels: 1, kernels: [{file: k.tri, grid: 'cdiv(n, 64)', variants: {TIMES: [2, 3]}}]}"


def build(tritonc, targets, output="app.o"):
    tritonc.source(SOURCE)
    tritonc(tritonc.source(MANIFEST, "app.kernels"), "-t", targets, "-o", output, "-o", "app.h")
    return tritonc.program(Path(__file__).with_name("any_device.c"), tritonc.folder / output)


def run(program, device, *words):
    environment = os.environ | {"TRITONC_DEVICE": device}
    return subprocess.run([program, *words], env=environment, capture_output=True, text=True, timeout=60).stdout


@pytest.fixture(scope="module", params=["app.o", "app.so"])
def program(request, tritonc_in, tmp_path_factory):
    return build(tritonc_in(tmp_path_factory.mktemp("device")), "cpu,sm_80,sm_90a", request.param)


@pytest.mark.parametrize("device, name", [("cpu", "cpu"), ("sim", "simulator"), ("sim:sm_86", "simulator")])
def test_runs(program, device, name):
    assert run(program, device) == f"{name}\n"


def test_runs_on_a_gpu(program, gpu):
    assert run(program, "cuda").startswith("NVIDIA")


def test_the_default_is_a_device_that_works(program):
    assert run(program, "").startswith(("cpu", "NVIDIA"))


def test_the_simulator_names_the_line_and_the_array(program):
    assert "k.tri:4:24: load reads x[100], but x has 100 elements" in run(program, "sim", "overrun")


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:1x", "sim:90"])
def test_an_unknown_name(program, device):
    assert "unknown device" in run(program, device)


@pytest.mark.parametrize("targets, device", [("cpu", "sim"), ("sm_80", "cpu")])
def test_no_code_for_the_device(tritonc, targets, device):
    assert "no code for the stream's device" in run(build(tritonc, targets), device)
