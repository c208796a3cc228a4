"""Options, outputs and `inspect`."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ADD = """
@triton.jit
def add(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i, tl.load(x_ptr + i, mask=i < n) + tl.load(y_ptr + i, mask=i < n), mask=i < n)
"""
TYPES = ["-T", "*_ptr=*fp32", "-T", "n=i32:16", "-D", "BLOCK=256"]
TWO = ADD + ADD.replace("def add", "def again")


def test_every_spelling_of_the_options_gives_the_same_code(tritonc):
    expected = tritonc.compile(ADD, *TYPES, "-w", 2, "-ns", 3, "-t", "sm_90a", "-n", "add")
    for options in (
        ["-T*_ptr=*fp32", "-Tn=i32:16", "-DBLOCK=256", "-w2", "-ns=3", "-t", "cuda:90:32"],
        ["--signature", "*fp32, *fp32, *fp32, i32:16, 256", "--num-warps=2", "--num-stages", 3, "--target=sm_90"],
        [*TYPES, *TYPES, "-w2", "-w", 2, "-ns=3", "-t", "sm_90a", "-t", "sm_90a"],
    ):
        assert tritonc.compile(ADD, *options) == expected


@pytest.mark.parametrize(
    "words, message",
    [
        ("--frobnicate -o k.ptx", "unknown option --frobnicate"),
        ("--stats -o k.ptx", "option of 'tritonc run'"),
        ("-o k.exe", "'.exe' is none of"),
        ("-o", "needs a value"),
        ("", "no output"),
        ("other.tri -o k.ptx", "only one file"),
        ("N=3 -o k.ptx", "needs -D"),
        ("-D N -o k.ptx", "takes NAME=VALUE"),
        ("-w 3 -o k.ptx", "--num-warps must be"),
        ("-w many -o k.ptx", "whole number"),
        ("-t sm_70 -o k.ptx", "unknown target 'sm_70'"),
        ("-t sm_80,sm_90a -o k.ptx", "holds one target"),
        ("-t sm_80,cpu -o k.o", "only GPUs"),
        ("-t cpu -o k.ptx", "is for a GPU"),
        ("-t sm_80 -o k.npubin", "is for the target ascend"),
        ("--cpu znver3 -o k.ptx", "for CPU targets"),
        ("-on f -o k.o", "choose one with -n"),
        ("--diagnostics=xml -o k.ptx", "--diagnostics takes"),
        ("-o k.h -MF k.tri", "would be overwritten"),
        ("-o k.h -MF ./k.h", "two different outputs would be written to ./k.h"),
        ("-n add -g 777 -n again -g 2 -o k.h", "--grid is given twice, as '777' and as '2'"),
        ("-t sm_80 --target=sm_90a -o k.ptx", "holds one target"),
        ("-ns 0 -ns 2 -o k.ptx", "--num-stages is given twice"),
        ("-D BLOCK=64 -o k.ptx", "--define BLOCK is given twice, as '256' and as '64'"),
        ("-MF a.d -MF b.d -o k.ptx", "--depfile is given twice"),
    ],
)
def test_wrong_calls_exit_with_2(tritonc, words, message):
    assert message in tritonc(tritonc.source(TWO), *TYPES, *words.split(), status=2).stderr
    assert [path.name for path in tritonc.folder.iterdir()] == ["k.tri"]


def test_metadata_describes_the_ptx_entry(tritonc):
    ptx = tritonc.compile(TWO, *TYPES, "-w", 2, "-o", "k.json")
    kernels = json.loads((tritonc.folder / "k.json").read_text())["kernels"]
    assert [kernel["name"] for kernel in kernels] == re.findall(r"\.entry (\w+)", ptx) == ["add", "again"]
    assert kernels[0]["parameters"][1:] == [
        {"name": "y_ptr", "type": "*fp32", "access": "read"},
        {"name": "out_ptr", "type": "*fp32", "access": "write"},
        {"name": "n", "type": "i32", "multiple_of": 16},
    ]
    assert kernels[0]["constants"] == {"BLOCK": "256"}
    assert re.search(rf"\.(req|max)ntid {kernels[0]['threads']}\b", ptx)
    assert kernels[0]["shared_memory"] == 0 and "registers" not in kernels[0]


def test_registers_are_known_after_ptxas(tritonc, ptxas):
    assert tritonc.compile(ADD, *TYPES, "-o", "k.json", output="cubin").startswith(b"\x7fELF")
    assert 4 < json.loads((tritonc.folder / "k.json").read_text())["kernels"][0]["registers"] < 64
    assert '"registers"' in tritonc.compile(ADD, *TYPES, "-o", "k.ptx", "-o", "k.o", output="json")


@pytest.mark.parametrize(
    "target, formats", [("sm_90a", "ptx cubin o so h json ir ll"), ("cpu", "o so s ll json"), ("ascend", "npubin")]
)
def test_outputs_are_the_same_in_any_folder_and_can_be_inspected(tritonc, target, formats):
    formats = [f for f in formats.split() if f != "cubin" or shutil.which("ptxas")]
    for folder in ("one", "another/deeper"):
        source = tritonc.folder / tritonc.source(ADD, f"{folder}/k.tri")
        outputs = [f"-o{folder}/k.{extension}" for extension in formats]
        tritonc(source, *TYPES, "-t", target, *outputs, env={"TMPDIR": str(source.parent)})
        assert len(list(source.parent.iterdir())) == 1 + len(formats)
    for extension in formats:
        first, second = (tritonc.folder / folder / f"k.{extension}" for folder in ("one", "another/deeper"))
        assert first.read_bytes() == second.read_bytes(), extension
        shown = tritonc("inspect", first).stdout
        assert all(word in shown for word in ("add", "out_ptr", "*fp32", target)), extension


def test_inspect_shows_each_architecture(tritonc):
    tritonc.compile(ADD, *TYPES, "-t", "sm_80,sm_90a", "--ptxas", "none", "-g", "cdiv(n, BLOCK)", output="o")
    shown = tritonc("inspect", "k.o").stdout
    for line in ("n: i32:16", "grid cdiv(n, BLOCK)", "with BLOCK=256", "sm_80 add: ", "sm_90a add: ", " threads"):
        assert line in shown


def test_inspect_refuses_damaged_files(tritonc):
    data = tritonc.compile(ADD, *TYPES, "--ptxas", "none", output="o")
    version = data.index(b"tritonc.launch") + 15
    for damaged, message in [
        (data[: len(data) // 2], "truncated"),
        (data[:-10], "truncated"),
        (data.replace(b"out_ptr", b"out_ptz"), "altered"),
        (data[:version] + b"\x09" + data[version + 1 :], "format 9"),
        (b"hello", "not an output"),
        (b"", "not an output"),
    ]:
        (tritonc.folder / "bad.o").write_bytes(damaged)
        assert message in tritonc("inspect", "bad.o", status=1).stderr


def test_header_survives_awkward_names(tritonc):
    source = """
    @triton.jit
    def k(new: "*fp32", new_: "*fp32", stream: tl.int32, größe: tl.float64, NOTE: tl.constexpr = "*/ ??/ /*"):
        tl.store(new, tl.load(new_) + stream + größe)
    """
    header = tritonc.compile(source, "-g", "stream", output="h")
    assert "int k(void *stream, void *new__, const void *new_, int32_t stream_, double parameter_3_);" in header
    for language, standard in (("c", "c99"), ("c++", "c++11")):
        flags = ["-fsyntax-only", "-Wall", "-Werror", "-pedantic", f"-std={standard}", "-x", language]
        subprocess.run(["cc", *flags, tritonc.folder / "k.h"], check=True)


def test_function_names_are_checked(tritonc):
    for name in ("class", "main", "a-b", "x(); evil"):
        assert "cannot be the name of a C function" in tritonc.error(ADD, *TYPES, "-on", name, output="h")
    assert "warning: the C library also has a 'free'" in tritonc("k.tri", *TYPES, "-on", "free", "-o", "k.h").stderr
    assert "[--werror]" in tritonc.error(ADD, *TYPES, "-on", "free", "--werror", output="h")


def test_depfile_lets_make_follow_imports(tritonc):
    tritonc.source("@triton.jit\ndef twice(x):\n    return 2 * x\n", "my lib$/helper.py")
    tritonc.source("from helper import twice\n@triton.jit\ndef k(x: '*i32'):\n    tl.store(x, twice(tl.load(x)))\n")
    tritonc("k.tri", "-I", "my lib$", "-MD", "-o", "k.ir", "-o", "k.h")
    assert (
        tritonc.folder / "k.d"
    ).read_text() == "k.ir k.h: k.tri \\\n  my\\ lib$$/helper.py\n\nmy\\ lib$$/helper.py:\n"
    tritonc.source("k.ir:\n\ttouch k.ir\n-include k.d\n", "Makefile")
    assert subprocess.run(["make", "-q"], cwd=tritonc.folder).returncode == 0
    assert subprocess.run(["make", "-q", "-W", "my lib$/helper.py"], cwd=tritonc.folder).returncode == 1


@pytest.mark.parametrize("folder", ["a#b", "a:b", "a\\ b", "a\\b", "a%b", "a[b]", "a(b)", "a'&b"])
def test_make_and_ninja_read_a_depfile_with_special_characters(tritonc, folder):
    helper = tritonc.folder / tritonc.source("N = tl.constexpr(2)", f"{folder}/helper.tri")
    source = tritonc.source("from helper import N\n@triton.jit\ndef k(x: '*i32'):\n    tl.store(x, N)\n")
    tritonc.source("k.ir:\n\ttouch k.ir\ninclude k.d\n", "Makefile")
    tritonc.source("rule r\n command = touch k.ir\n depfile = k.d\nbuild k.ir: r\n", "build.ninja")
    tritonc(source, "-I", folder, "-MD", "-o", "k.ir")

    def builds(tool):
        return "touch" in subprocess.check_output([tool], cwd=tritonc.folder, text=True)

    builds("ninja")
    # Before 1.12 Ninja knows no quote, and builds every time.
    assert not builds("make") and ("'" in folder or not builds("ninja"))
    os.utime(helper, (2**32, 2**32))
    assert builds("make") and builds("ninja")


@pytest.mark.parametrize(
    "source, output",
    [(f"a{c}b.tri", "k.ir") for c in "=;|\t\n"] + [("~k.tri", "k.ir"), ("[k].tri", "k.ir"), ("k.tri", "a%b.ir")],
)
def test_a_path_that_make_would_misread_is_refused(tritonc, source, output):
    tritonc.source(ADD)
    assert "Make would misread" in tritonc(tritonc.source(ADD, source), *TYPES, "-MD", "-o", output, status=1).stderr
    assert not (tritonc.folder / output).exists()


def test_a_pattern_makes_no_integer_of_a_float(tritonc):
    source = "@triton.jit\ndef k(x: '*fp32', a: tl.float32, n: int, b=0.5, m=0x1E):\n    tl.store(x, a * n * b * m)\n"

    def types(*options):
        (kernel,) = json.loads(tritonc.compile(source, "-T", "[!x]=i64", *options, output="json"))["kernels"]
        return {parameter["name"]: parameter["type"] for parameter in kernel["parameters"][1:]}

    assert types() == {"a": "fp32", "n": "i64", "m": "i64"}
    assert types("-T", "a=i32", "-T", "[b]=fp64") == {"a": "i32", "n": "i64", "b": "fp64", "m": "i64"}


def test_diagnostics_as_json_and_in_colour(tritonc):
    wrong = ADD.replace("tl.arange", "tl.arrange")
    first = json.loads(tritonc.error(wrong, *TYPES, "--diagnostics=json").splitlines()[0])
    assert (first["severity"], first["file"], first["line"]) == ("error", "k.tri", 3)
    assert "\033[" in tritonc.error(wrong, *TYPES, "--diagnostics=color")
    assert "\033[" not in tritonc.error(wrong, *TYPES)


def test_several_targets_say_each_thing_once(tritonc):
    source = ADD + "    tl.static_print('block', BLOCK)\n"
    done = tritonc("check", tritonc.source(source), *TYPES, "-t", "sm_80,sm_86,sm_90a")
    assert (done.stdout + done.stderr).count("block 256") == 1
    assert [path.name for path in tritonc.folder.iterdir()] == ["k.tri"]


def test_dump(tritonc):
    assert "store" in tritonc(tritonc.source(ADD), *TYPES, "--dump=simplify").stdout
    assert ".entry add" in tritonc("k.tri", *TYPES, "--dump=ptx").stdout
    assert "no pass 'polish'" in tritonc("k.tri", *TYPES, "--dump=polish").stderr


@pytest.mark.parametrize("command", ["", "check", "run", "bench", "tune", "inspect"])
def test_every_option_is_documented(tritonc, command):
    shown = tritonc(*command.split(), "--help").stdout
    assert "Examples:" in shown
    manual = tritonc("--manual").stdout.replace("\\&", "").replace("\\-", "-")
    pages = (ROOT / "docs/commands.md").read_text() + (ROOT / "docs/tuning.md").read_text()
    for option in re.findall(r"^  (?:-\w+, )?(--[\w-]+)", shown, re.MULTILINE):
        assert option in manual and option in pages


def test_version(tritonc):
    assert re.fullmatch(r"tritonc \d+\.\d+\.\d+ \(LLVM [\w.]+\)\n", tritonc("--version").stdout)
