"""What a .npubin holds, and what `inspect` and `run` do with sound and damaged ones."""

import json
import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

KERNELS = Path(__file__).parents[2] / "bench" / "kernels"
ADD = ["-n", "add", "--grid", "2", "x=x.npy", "y=x.npy", "out=x.npy"]


def readelf(path, *options):
    return subprocess.run(["readelf", "-W", *options, path], capture_output=True, text=True, check=True).stdout


def assert_self_contained(path):
    assert not re.search("NEEDED|INIT|TLS", readelf(path, "--dynamic", "--segments"))
    assert "no relocations" in readelf(path, "--relocs")
    assert not re.search(r"UND \S", readelf(path, "--dyn-syms"))


def test_it_is_a_shared_object_for_the_ai_cpu(npubin):
    data = npubin.read_bytes()
    assert struct.unpack_from("<HH", data, 16) == (3, 183)
    assert_self_contained(npubin)
    exports = re.findall(r"GLOBAL +DEFAULT +\d+ (\S+)", readelf(npubin, "--dyn-syms"))
    assert sorted(exports) == [name + suffix for name in ("add", "flip", "mark") for suffix in ("", "_range", "_task")]
    assert set(re.findall(r"LOAD .* (0x\w+)\n", readelf(npubin, "--segments"))) == {"0x10000"}
    assert bytes.fromhex(re.search(r"Build ID: (\w+)", readelf(npubin, "--notes"))[1]) in data[:1024]


@pytest.mark.parametrize("element", ["fp16", "bf16", "fp8e4nv", "fp64"])
def test_no_type_needs_an_import(tritonc, element):
    source = """
        @triton.jit
        def k(x, wide: "*fp64", counts: "*i64"):
            i = tl.arange(0, 64)
            value = tl.load(x + i).to(tl.float64)
            tl.store(x + i, tl.exp(value) % tl.load(wide + i) + tl.load(counts + i) // tl.load(counts))
            tl.store(wide + i, tl.zeros([64], tl.float64))
            tl.atomic_add(wide + i, value)
    """
    tritonc.compile(source, "-T", f"x=*{element}", "--cpu", "armv8-a", output="npubin")
    assert_self_contained(tritonc.folder / "k.npubin")


def test_metadata(npubin):
    text = npubin.with_suffix(".json").read_text()
    assert text.encode() in npubin.read_bytes()
    metadata = json.loads(text)
    assert (metadata["version"], metadata["engine"], metadata["workspace_per"]) == (1, "aicpu", "worker")
    add, flip, _ = metadata["kernels"]
    assert [p["offset"] for p in add["parameters"]] == [16, 24, 32, 40]
    assert (add["grid_offset"], add["block_size"], add["tensor_kinds"], add["workspace_size"]) == (44, 56, [0, 0, 1], 0)
    assert [(p["type"], p["offset"]) for p in flip["parameters"][1:]] == [
        ("i8", 24), ("i64", 32), ("fp16", 40), ("i1", 44), ("fp64", 48),
    ]  # fmt: skip
    assert flip["tensor_kinds"] == [2] and flip["workspace_size"] >= 256


def test_the_same_input_gives_the_same_bytes(tritonc, npubin):
    tritonc(Path(__file__).with_name("kernels.tri"), "-T", "x=*fp32:16", "--debug", "-o", "again.npubin")
    assert npubin.with_name("again.npubin").read_bytes() == npubin.read_bytes()


def test_inspect(tritonc, npubin):
    text = tritonc("inspect", npubin).stdout
    for fact in ["AArch64", "kernel add", "x: *fp32:16, at offset 16, read", "half: fp16", "workspace: 0 bytes"]:
        assert fact in text


def test_run(tritonc, npubin):
    data = np.arange(6 * 64, dtype=np.float32).reshape(6, 64)
    arguments = dict(data=data, small=-3, big=5 << 40, half=0.5, negate=False, real=0.25)
    out = tritonc.run(npubin, arguments, (3, 2), options=["-n", "flip"])["data"]
    np.testing.assert_array_equal(out, data[:, ::-1] * 0.5 + 2.25)


@pytest.mark.parametrize(("n", "message"), [(13, "an assertion in it failed"), (201, "wrote beyond the end of out")])
def test_a_run_that_goes_wrong(tritonc, npubin, n, message):
    np.save(tritonc.folder / "x.npy", np.ones(200, np.float32))
    words = [word.replace("y=x.npy", "y=range:fp32:256") for word in ADD]
    assert message in tritonc("run", npubin, *words, f"n={n}", status=1).stderr


def flip_bit(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGE = {
    "empty": (lambda data: b"", "truncated"),
    "header": (lambda data: data[:40], "truncated"),
    "half": (lambda data: data[: len(data) // 2], "truncated"),
    "last byte": (lambda data: data[:-1], "truncated"),
    "code": (lambda data: flip_bit(data, data.index(bytes.fromhex("c0035fd6"))), "altered"),
    "offset": (lambda data: data.replace(b'"offset": 24', b'"offset": 32'), "altered"),
    "section table": (lambda data: flip_bit(data, 44), "altered"),
    "appended": (lambda data: data + b"\0", "altered"),
    "newer": (lambda data: data.replace(b'"version": 1', b'"version": 2'), "newer format"),
    "vendor": (lambda data: data[:16] + struct.pack("<HH", 2, 0x1029) + bytes(200), "AI Core"),
    "text": (lambda data: b"hello", "not a .npubin"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_bad_file_is_named_and_never_run(tritonc, npubin, kind):
    damage, message = DAMAGE[kind]
    npubin.write_bytes(damage(npubin.read_bytes()))
    np.save(tritonc.folder / "x.npy", np.ones(200, np.float32))
    assert message in tritonc("inspect", npubin, status=1).stderr
    assert message in tritonc("run", npubin, *ADD, "n=200", "--save", "out=out.npy", status=1).stderr
    assert not (tritonc.folder / "out.npy").exists()


def test_a_change_anywhere_is_noticed(tritonc, npubin):
    data = npubin.read_bytes()
    for at in [*range(0, 64, 6), *range(64, len(data), len(data) // 24)]:
        npubin.write_bytes(flip_bit(data, at))
        assert "altered" in tritonc("inspect", npubin, status=1).stderr, at


def softmax(tritonc, block, *options):
    signature = f"*fp32,*fp32,i32,i32,{block}"
    return tritonc(KERNELS / "rows.py", "-n", "softmax", "-s", signature, *options, "-o", "k.npubin").stderr


def test_tiles_beyond_local_memory(tritonc):
    warning = softmax(tritonc, 131072)
    assert "warning: the tiles of 'softmax' take 524288 bytes, but local memory has 196608" in warning
    assert "a block size of at most 32768, in place of 131072, would fit" in warning
    assert re.search(r"rows.py:12:\d+: note: this tile of fp32\[131072\] takes 524288 bytes", warning)
    assert softmax(tritonc, 32768) == softmax(tritonc, 131072, "--local-memory", "524288") == ""
    assert "at most 256," in softmax(tritonc, 1024, "--local-memory", "1500")


def test_a_print_is_left_out_with_a_warning(tritonc):
    source = tritonc.source('@triton.jit\ndef k(n: tl.int32):\n    tl.device_print("n", n)\n')
    assert (
        "k.tri:3:8: warning: a .npubin cannot print"
        in tritonc(source, "-T", "x=*fp32:16", "--debug", "-o", "k.npubin").stderr
    )
    assert_self_contained(tritonc.folder / "k.npubin")


def test_without_a_linker(tritonc):
    done = tritonc(Path(__file__).with_name("kernels.tri"), "-o", "k.npubin", env={"PATH": "/nonexistent"}, status=1)
    assert "needs ld.lld" in done.stderr


def test_a_wait_for_a_later_program_ends(tritonc):
    source = """
    @triton.jit
    def k(flag: "*i32"):
        if tl.program_id(0) == 0:
            while tl.load(flag, volatile=True) == 0:
                pass
        tl.store(flag, 1)
    """
    tritonc.compile(source, output="npubin")
    assert "waited in vain" in tritonc("run", "k.npubin", "--grid", 2, "flag=zeros:i32:1", status=1).stderr


def test_every_symbol_fits_the_device(tritonc):
    source = "@triton.jit\ndef {}(x: '*i32'):\n    tl.store(x, 1)"
    tritonc.compile(source.format("k" * 194), output="npubin")
    assert tritonc("run", "k.npubin", "--grid", 1, "x=zeros:i32:1")
    assert "at most 200 characters" in tritonc.error(source.format("k" * 195), output="npubin")
