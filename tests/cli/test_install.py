"""The installed tree, used from a folder that it was moved to."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("TRITONC", "build/tritonc")).resolve().parent
KERNEL = """
from helper import FACTOR

@triton.jit
def scale(x, BLOCK: tl.constexpr):
    tl.store(x + tl.program_id(0), FACTOR * BLOCK)
"""
MAIN = """
#include "scale.h"
#include <stdio.h>
int main(void)
{
    int x[2] = {0};
    return scale(NULL, x) || printf("%d", x[1]) < 0;
}
"""
MAKEFILE = """
main: main.o scale.o
main.o: scale.h
TRITONCFLAGS = -t cpu -T 'x=*i32' -D BLOCK=2 -g 'cdiv(4, BLOCK)' -I modules
include $(shell pkg-config --variable=makefile tritonc)
"""
CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.20)
project(user C)
find_package(tritonc 0.1 REQUIRED)
tritonc_add_library(kernels SOURCES scale.tri TARGET cpu TYPES x=*i32 DEFINES BLOCK=2 GRID "cdiv(4, BLOCK)"
                    INCLUDE_DIRECTORIES modules)
add_executable(main main.c)
target_link_libraries(main PRIVATE kernels)
"""
MANIFEST = """
tritonc-kernels: 1
kernels:
  - {file: k.tri, include: modules, types: {x: "*i32"}, constants: {BLOCK: 2}, grid: "cdiv(4, BLOCK)"}
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder / "first"], check=True, capture_output=True)
    yield (folder / "first").rename(folder / "moved")
    shutil.rmtree(folder)


def shell(tritonc, prefix, command):
    environment = os.environ | {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "CMAKE_PREFIX_PATH": str(prefix)}
    done = subprocess.run(["bash", "-ec", command], cwd=tritonc.folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "name, recipe, command",
    [
        ("Makefile", MAKEFILE, "make -j2 >&2; ./main"),
        ("CMakeLists.txt", CMAKE_LISTS, "cmake -B b >&2; cmake --build b >&2; b/main"),
        ("CMakeLists.txt", CMAKE_LISTS, "cmake -B b%2F -G Ninja >&2; cmake --build b%2F >&2; b%2F/main"),
    ],
    ids=["make", "cmake", "cmake-ninja"],
)
@pytest.mark.parametrize("listed", [False, True], ids=["kernel", "manifest"])
def test_a_build_follows_an_imported_module(tritonc, prefix, name, recipe, command, listed):
    sources = {"k.tri": KERNEL, "scale.kernels": MANIFEST} if listed else {"scale.tri": KERNEL}
    if listed:
        recipe = re.sub(r" -T .*| TYPES .*\n.*modules", "", recipe).replace("scale.tri", "scale.kernels")
    for file, text in (sources | {"main.c": MAIN, name: recipe}).items():
        tritonc.source(text, file)
    for factor in (3, 5):
        time.sleep(0.02)  # file times come from a coarse clock
        tritonc.source(f"import triton.language as tl\nFACTOR = tl.constexpr({factor})\n", "modules/helper.py")
        assert shell(tritonc, prefix, command) == str(2 * factor)


def test_the_shared_library_exports_its_header_and_no_more(tritonc, prefix):
    if not (prefix / "lib/libtritonc.so").exists():
        pytest.skip("a plain Debug build has no libtritonc.so")
    symbols = shell(
        tritonc,
        prefix,
        "nm -D --defined-only --format=just-symbols $(pkg-config --variable=libdir libtritonc)/libtritonc.so",
    )
    exported = {symbol.split("@")[0] for symbol in symbols.split()} - {"TRITONC_0"}
    headers = (prefix / "include/tritonc.h").read_text() + (prefix / "include/tritonc_runtime.h").read_text()
    assert exported == set(re.findall(r"^\w.*\b(tritonc_\w+)\(", headers, re.MULTILINE))


def test_documents_and_ops_are_installed(prefix):
    for path in ("man/man1/tritonc.1", "doc/tritonc/copyright", "doc/tritonc/commands.md", "tritonc/ops/matmul.tri"):
        assert (prefix / "share" / path).stat().st_size > 500
    assert "LLVM" in (prefix / "share/doc/tritonc/NOTICE").read_text()


@pytest.mark.parametrize(
    "line, expected", [("tu", "tune"), ("run k.tri --exp", "--expect --explain"), ("k.tri -t sm_9", "sm_90a")]
)
def test_completion(tritonc, prefix, line, expected):
    script = f"""source {prefix}/share/bash-completion/completions/tritonc
        COMP_WORDS=(tritonc {line}); COMP_CWORD={len(line.split())}
        _tritonc {prefix}/bin/tritonc; echo "${{COMPREPLY[*]}}" """
    assert shell(tritonc, prefix, script).strip() == expected
