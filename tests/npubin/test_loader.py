"""The loader library, built for AArch64 and run under qemu: directly, and through a mock of the Ascend runtime."""

import os
import platform
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
NATIVE = platform.machine() == "aarch64"
LOADER = [path for stem in ("npubin_*", "cpu_*", "json", "element") for path in ROOT.glob(f"src/runtime/{stem}.c")]
FLAGS = ["-std=c11", "-D_GNU_SOURCE", "-O1", "-Wall", "-Werror", f"-I{ROOT}/include", f"-I{ROOT}/src", "-pthread"]
CROSS = ["cc"] if NATIVE else ["aarch64-linux-gnu-gcc"]
EMULATOR = [] if NATIVE else ["qemu-aarch64", "-cpu", "cortex-a76", "-L", "/usr/aarch64-linux-gnu"]

REFUSALS = {
    "empty": "0",
    "negative": "-5 a grid size is negative or too large",
    "unknown": "-106 the file has no kernel 'sub'",
    "unnamed": "-106 the file has 3 kernels, so one must be named",
    "few": "-107 'add' takes 4 arguments, not 3",
    "range": "-107 'n' is i32, which cannot hold 2147483648",
    "type": "-107 'y' is *fp32, but argument 1 is *fp16",
    "promise": "-1000 'x' was promised to be a multiple of 16",
}
SUCCESSES = {"engine": "aicpu", "add": "0", "wrong sums": "0", "flip": "0", "wrong flips": "0"}
SUCCESSES |= {"mark": "0", "wrong marks": "0"}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("aarch64")
    subprocess.run([*CROSS, *FLAGS, HERE / "client.c", *LOADER, "-o", folder / "client"], check=True)
    mock = ["-shared", "-fPIC", HERE / "mock_ascendcl.c", "-o", folder / "libascendcl.so"]
    subprocess.run([*CROSS, *FLAGS, *mock], check=True)
    return folder


def converse(command, npubin, **environment):
    """What the client printed, by label, and the calls that the mock received."""
    done = subprocess.run(
        [*command, npubin], cwd=npubin.parent, env=os.environ | environment, capture_output=True, text=True, check=True
    )
    lines = [line.split(": ", 1) for line in done.stdout.splitlines()]
    return {label: text for label, text in lines if label != "mock"}, [text for label, text in lines if label == "mock"]


def test_on_an_aarch64_host(built, npubin):
    results, _ = converse([*EMULATOR, built / "client", "host"], npubin)
    assert results == SUCCESSES | REFUSALS | {"assertion": "-7 an assertion in the kernel failed"}


@pytest.mark.parametrize("cores", ["8", "1"])
def test_through_the_mock_runtime(built, npubin, cores):
    command = [*EMULATOR, built / "client", "ascend"]
    results, calls = converse(command, npubin, LD_LIBRARY_PATH=str(built), MOCK_CORES=cores)
    assert results.pop("cramped").startswith("-107 'flip' needs a workspace of")
    assert results == SUCCESSES | REFUSALS | {"assertion": "-109 aclrtLaunchKernelWithHostArgs failed with error 1"}
    assert calls == [
        "load",
        "register",
        "launch",
        "launch",
        "register",
        "launch",
        "register",
        *["launch", "spread"] * 2,
        "unload",
    ]


@pytest.mark.parametrize(("call", "name"), [("load", "aclrtBinaryLoadFromData"), ("register", "aclrtRegisterCpuFunc")])
def test_a_refusal_by_the_mock_runtime_is_reported(built, npubin, call, name):
    command = [*EMULATOR, built / "client", "ascend"]
    results, calls = converse(command, npubin, LD_LIBRARY_PATH=str(built), MOCK_REFUSES=call)
    assert results["add"].startswith(f"-109 {name}") and "507018" in results["add"]
    assert "launch" not in calls


def test_without_the_runtime(built, npubin):
    results, _ = converse([*EMULATOR, built / "client", "ascend"], npubin)
    assert results["add"].startswith("-109 cannot load the Ascend runtime")


def test_damaged_and_missing_files_are_not_opened(built, npubin):
    command, data = [*EMULATOR, built / "client", "host"], npubin.read_bytes()
    npubin.write_bytes(data[:-1])
    assert converse(command, npubin)[0]["open"].startswith("-102 ")
    npubin.write_bytes(data.replace(b'"aicpu"', b'"aicpv"'))
    assert converse(command, npubin)[0]["open"].startswith("-103 ")
    npubin.unlink()
    assert converse(command, npubin)[0]["open"].startswith("-100 cannot read")


@pytest.mark.skipif(NATIVE, reason="needs another processor")
def test_the_runtime_library_holds_the_loader(tritonc, npubin):
    library, client = Path(tritonc.path).with_name("libtritonc_runtime.a"), tritonc.folder / "client"
    subprocess.run(["cc", *FLAGS, HERE / "client.c", library, "-ldl", "-o", client], check=True)
    results, _ = converse([client, "host"], npubin)
    assert results["add"] == "-108 the file holds AArch64 code, which this machine cannot run"
    assert results["type"] == REFUSALS["type"]
