"""One object for several generations of processors, run under qemu on old ones and new."""

import platform
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
KERNEL = """
    @triton.jit
    def square(x: "*i8", out: "*i32"):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
        tl.atomic_add(out + at, tl.dot(tl.load(x + at), tl.load(x + at)))
"""
PROGRAM = """
#include "k.h"
#include <stdio.h>
#include <string.h>

int main(void)
{
    static int8_t x[64 * 64];
    static int32_t out[64 * 64];
    memset(x, -3, sizeof x);
    int code = square(NULL, 1, 1, 1, x, out);
    printf("%d %d %s", code, out[4095], square_error_text(code));
}
"""
RIGHT, REFUSED = "0 576 no error", "-9 0 the kernel needs instructions that this processor lacks"
pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")


@pytest.fixture(scope="module")
def arm_runtime(tmp_path_factory):
    library = tmp_path_factory.mktemp("aarch64") / "runtime.o"
    flags = ["-r", "-D_GNU_SOURCE", f"-I{ROOT}/include", f"-I{ROOT}/src", "-o", library]
    subprocess.run(["aarch64-linux-gnu-gcc", *flags, *ROOT.glob("src/runtime/*.c")], check=True)
    return library


def outputs(tritonc, options, link, emulator, processors):
    tritonc(tritonc.source(KERNEL), *options, "-o", "k.o", "-o", "k.h")
    (tritonc.folder / "main.c").write_text(PROGRAM)
    subprocess.run([link[0], f"-I{ROOT}/include", "main.c", "k.o", *link[1:], "-lm"], cwd=tritonc.folder, check=True)
    commands = ([*emulator, "-cpu", name, "./a.out"] for name in processors)
    return [subprocess.run(command, cwd=tritonc.folder, capture_output=True, text=True).stdout for command in commands]


@pytest.mark.parametrize(
    ("cpu", "want"),
    [
        ([], [RIGHT, REFUSED]),
        (["--cpu", "x86-64-v2,sapphirerapids"], [RIGHT, RIGHT]),
        (["--cpu", "znver4"], [REFUSED, REFUSED]),
    ],
)
def test_x86_64(tritonc, cpu, want):
    link = ["cc", Path(tritonc.path).with_name("libtritonc_runtime.a")]
    got = outputs(tritonc, ["-t", "x86_64", *cpu], link, ["qemu-x86_64"], ["Haswell", "Nehalem"])
    assert [text.partition(":")[0] for text in got] == want


@pytest.mark.parametrize(("cpu", "want"), [([], [RIGHT] * 3), (["--cpu", "neoverse-v2"], [RIGHT, REFUSED, REFUSED])])
def test_aarch64(tritonc, arm_runtime, cpu, want):
    link, emulator = ["aarch64-linux-gnu-gcc", arm_runtime], ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
    got = outputs(tritonc, ["-t", "aarch64", *cpu], link, emulator, ["max", "neoverse-n1", "cortex-a53"])
    assert [text.partition(":")[0] for text in got] == want


@pytest.mark.parametrize(("target", "with_dot", "plain"), [("x86_64", 5, 2), ("aarch64", 3, 1)])
def test_a_generation_that_adds_nothing_has_no_code(tritonc, target, with_dot, plain):
    for source, count in (KERNEL, with_dot), ('@triton.jit\ndef k(x: "*i8"):\n    tl.store(x, 1)', plain):
        assert len(re.findall(r"^define .*\.range", tritonc.compile(source, "-t", target, output="ll"), re.M)) == count
