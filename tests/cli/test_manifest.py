"""Manifests: the C functions that they give, and what is said of a wrong one."""

import ctypes
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

SOURCE = """
    from helper import SHIFT

    @triton.jit
    def affine(x, bias, y, n, stride, TIMES: tl.constexpr, ACT: tl.constexpr = None, BLOCK: tl.constexpr = 64):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        v = tl.load(x + i * stride, mask=i < n).to(tl.float32) * TIMES + SHIFT
        if bias is not None:
            v += tl.load(bias + i, mask=i < n)
        if ACT == "relu":
            v = tl.maximum(v, 0.0)
        tl.store(y + i, v, mask=i < n)

    @triton.heuristics({"BLOCK": lambda a: triton.next_power_of_2(a["n"])})
    @triton.jit
    def width(y: "*i32", n: "i32", BLOCK: tl.constexpr):
        tl.store(y, BLOCK)
"""
HEAD = """\
tritonc-kernels: 1
defaults:
  types: {"*": i32, x: "*fp32", bias: "*fp32", y: "*fp32"}
  grid: cdiv(n, BLOCK)
kernels:
  - file: k.tri
    kernel: affine
"""
PLAIN = "    constants: {bias: None, stride: 1, TIMES: 2}\n"
NO_VARIANT, PROMISE = -8, -1000
X = np.arange(-50, 50, dtype=np.float32)


@pytest.fixture
def app(tritonc):
    tritonc.source(SOURCE)
    tritonc.source("SHIFT = tl.constexpr(0)\n", "helper.tri")
    return tritonc


def build(tritonc, entry, *options, head=HEAD):
    (tritonc.folder / "app.kernels").write_text(head + entry)
    done = tritonc("app.kernels", "-t", "cpu", "-o", "app.so", "-o", "app.h", *options)
    assert done.stderr == ""
    return ctypes.CDLL(str(tritonc.folder / "app.so")), (tritonc.folder / "app.h").read_text()


def test_arguments_pick_a_variant(app):
    library, header = build(
        app,
        """\
    variants:
      ACT: [null, "relu"]
      TIMES: [-1, 1 + 2]
      bias: [None, "*fp32"]
      stride: [1, i32]
""",
    )
    assert "const void *bias, void *y, int32_t n, int32_t stride, int32_t TIMES, int32_t ACT);" in header
    codes = {name: int(value) for name, value in re.findall(r"AFFINE_ACT_(\w+) = (\d)", header)}
    y, bias = np.zeros(50, np.float32), np.full(50, 7, np.float32)
    for act, times, added, stride in [("NONE", -1, None, 1), ("RELU", 3, bias, 2), ("RELU", -1, None, 2)]:
        pointer = None if added is None else added.ctypes
        assert library.affine(None, X.ctypes, pointer, y.ctypes, 50, stride, times, codes[act]) == 0
        want = X[::stride][:50] * times + (0 if added is None else added)
        np.testing.assert_array_equal(y, np.maximum(want, 0) if act == "RELU" else want)
    assert library.affine(None, X.ctypes, None, y.ctypes, 50, 1, 2, 0) == NO_VARIANT


def test_labels_choose_types_and_lists_choose_combinations(app):
    library, header = build(
        app,
        """\
    constants: {bias: None, stride: 1}
    variants:
      - TIMES: 0.5
        dtype: {half: &half {types: {x: "*fp16"}}, byte: {types: {x: "*i8"}}}
      - {TIMES: 2, dtype: {half: {<<: *half}}}
""",
    )
    assert "double TIMES, int32_t dtype);" in header and "AFFINE_DTYPE_BYTE = 1" in header
    y = np.zeros_like(X)
    for times, dtype, status in [(0.5, 0, 0), (0.5, 1, 0), (2, 0, 0), (2, 1, NO_VARIANT)]:
        x = X.astype([np.float16, np.int8][dtype])
        assert library.affine(None, x.ctypes, y.ctypes, 100, ctypes.c_double(times), dtype) == status
        np.testing.assert_array_equal(y, X * times)


def test_a_broken_promise_tries_the_next_variant_and_is_named_by_its_place(app):
    variants = '    variants: {bias: [None, "*fp32"], x: ["*fp32:16", "*fp32"]}\n'
    library, _ = build(app, "    constants: {stride: 1, TIMES: 1}\n    types: {n: 'i32:16'}\n" + variants)
    y = np.zeros_like(X)
    assert library.affine(None, X[1:].ctypes, None, y.ctypes, 32) == 0
    np.testing.assert_array_equal(y[:32], X[1:33])
    assert library.affine(None, X.ctypes, None, y.ctypes, 33) == PROMISE - 3
    library.affine_error_text.restype = ctypes.c_char_p
    assert library.affine_error_text(PROMISE - 3).startswith(b"n is not a multiple of 16")


def test_a_heuristic_picks_its_own_variant(app):
    entry = "  - {file: k.tri, kernel: width, grid: 1, types: {y: '*i32'}, variants: {BLOCK: [8, 32]}}\n"
    library, _ = build(app, PLAIN + entry)
    y = np.zeros(1, np.int32)
    assert [(library.width(None, y.ctypes, n), y[0]) for n in (7, 20, 9)] == [(0, 8), (0, 32), (NO_VARIANT, 32)]


@pytest.mark.parametrize(
    "entry, options, times",
    [
        ("", [], 2),
        ("    cpu: {constants: {TIMES: 3}}\n    gpu: {constants: {TIMES: 4}}\n", [], 3),
        ("", ["-DTIMES=5"], 5),
    ],
)
def test_the_nearer_option_wins(app, entry, options, times):
    library, _ = build(app, entry + PLAIN, *options, head=HEAD.replace("  grid", "  constants: {TIMES: 1}\n  grid"))
    y = np.zeros_like(X)
    assert library.affine(None, X.ctypes, y.ctypes, 100) == 0
    np.testing.assert_array_equal(y, X * times)


def test_the_bytes_depend_on_nothing_but_the_meaning(app):
    text = HEAD + PLAIN + "    variants: {BLOCK: [32, 128]}\n"
    entry = {"file": "k.tri", "kernel": "affine", "variants": {"BLOCK": [32, 128]}, "grid": ["cdiv(n, BLOCK)"]}
    entry |= {"types": {"n": "i32", "[xy]": "*fp32"}, "constants": {"bias": None, "stride": 1, "TIMES": 2}}
    saved = [text, "\ufeff---\n" + text.replace("\n", "  \r\n"), json.dumps({"tritonc-kernels": 1, "kernels": [entry]})]
    objects = set()
    for jobs, form in enumerate(saved, 1):
        (app.folder / "app.kernels").write_bytes(form.encode())
        app("app.kernels", "-t", "cpu,sm_80", "--ptxas=none", f"-j{jobs}", "-o", "app.o")
        objects.add((app.folder / "app.o").read_bytes())
    assert len(objects) == 1
    assert app("inspect", "app.o").stdout.count("kernel affine") == 4


def test_the_depfile_has_every_input_from_any_folder(app):
    app.source("tritonc-tuning 1\nkernel affine\ndevice cpu any\nn=1 => BLOCK=256\n", "k.tuning")
    app.source(HEAD.replace("k.tri", "../k.tri") + PLAIN + "    tuned: k.tuning\n", "sub/app.kernels")
    app("sub/app.kernels", "-t", "cpu", "-I", ".", "-o", "app.h", "-MD")
    inputs = (app.folder / "app.d").read_text().split("\n\n")[0].split()[1:]
    assert {Path(path).name for path in inputs} == {"\\", "app.kernels", "k.tri", "helper.tri", "k.tuning"}
    assert "BLOCK=256" in (app.folder / "app.h").read_text()


def test_another_processor(app):
    app.source(HEAD + PLAIN, "app.kernels")
    app("app.kernels", "-t", "aarch64", "-o", "app.o")
    assert (app.folder / "app.o").read_bytes()[18] == 183


@pytest.mark.parametrize(
    "text, place, message",
    [
        ("", "1:1", "starts with the line 'tritonc-kernels: 1'"),
        (HEAD.replace(": 1", ": 2"), "1:18", "version 1"),
        (HEAD + "    types: {x: *fp16}\n", "8:16", "in quotes"),
        (HEAD + "    types:\n      x: *fp16:16\n", "9:10", "in quotes"),
        (HEAD + "\tname: a\n", "8:1", "not tabs"),
        (HEAD + "    gird: 1\n", "8:5", "'gird' is no key"),
        (HEAD + "    ptxas: /bin/true\n", "8:5", "'ptxas' is no key"),
        (HEAD + "    kernel: width\n", "8:5", "given twice"),
        (HEAD + "    constants: {TIMES=2}\n", "8:17", "NAME: VALUE"),
        (HEAD + "    constants: &loop {<<: *loop}\n", "8:23", "at most 64"),
        (HEAD + "    num-warps: many\n", "8:16", "whole number"),
        (HEAD + PLAIN + "    num-warps: 3\n", "9:16", "must be 1, 2, 4"),
        (HEAD + PLAIN + "    grid: cdiv(m, BLOCK)\n", "9:11", "'m' is not defined"),
        (HEAD + "    constants: {é: 1, TIMES: twice}\n", "8:23", "'twice' is not defined"),
        (HEAD.replace("k.tri", "j.tri"), "6:11", "no file 'j.tri'"),
        (HEAD.replace("affine", "afine"), "7:13", "afine"),
        (HEAD.replace("    kernel: affine\n", ""), "6:11", "several kernels"),
        (HEAD + PLAIN + "    name: 2d\n", "9:11", "cannot be the name of a C function"),
        (HEAD + PLAIN + HEAD[HEAD.index("  - ") :], "10:13", "two entries"),
        (HEAD + PLAIN + '    variants: {x: ["*fp16", "*bf16"]}\n', "9:29", "would never run"),
        (HEAD + PLAIN + "    variants: {n: [i32, i64]}\n", "7:13", "give it one type"),
        (HEAD + PLAIN + "    variants: [{ACT: None}, {BLOCK: 8}]\n", "9:29", "the same names"),
        (HEAD + PLAIN + '    variants: {ACT: ["a", "A"]}\n', "9:27", "would both be AFFINE_ACT_A"),
        (HEAD + PLAIN + "    variants: {BLOCK: [8, 'None']}\n", "7:13", "for sm_80, with BLOCK=None"),
        (HEAD + PLAIN + "    werror: true\n    types: {z: i64}\n", "10:13", "'z' matches no run-time parameter"),
    ],
)
def test_an_error_names_its_line(app, text, place, message):
    (app.folder / "app.kernels").write_text(text)
    errors = app("check", "app.kernels", "--werror", "--ptxas=none", status=1).stderr
    assert re.search(rf"^app.kernels:{place}: .*{re.escape(message)}", errors, re.M), errors


@pytest.mark.parametrize("words", ["-o k.ptx", "-o k.o -n affine", "-o k.o -t cpu,x86_64", "-o k.o -t sm_1"])
def test_wrong_calls(app, words):
    app.source(HEAD + PLAIN, "app.kernels")
    app("app.kernels", *words.split(), status=2)


def test_the_manual_s_manifest_builds_for_c_and_cpp(tritonc):
    manual = (Path(__file__).parents[2] / "docs" / "manifests.md").read_text()
    tritonc.source(re.search(r"```yaml\n(.*?)```", manual, re.S)[1], "app.kernels")
    assert tritonc("app.kernels", "-t", "cpu,sm_80", "-o", "app.h").stderr == ""
    for language in ("c", "c++"):
        command = [shutil.which("cc"), "-x", language, "-Wall", "-Werror", "-fsyntax-only", "app.h"]
        subprocess.run(command, cwd=tritonc.folder, check=True)
