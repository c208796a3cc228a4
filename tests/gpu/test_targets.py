"""What ptxas makes of the output for each target, and what happens where shared memory runs out."""

import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
MATMUL = "bench/kernels/matmul.py -n matmul -T*=i32:16 -T[abc]=*fp16:16 -Ta_k=i32:1 -Tc_n=i32:1 -Dbias=None"
CALLS = {
    "matmul": f"{MATMUL} -Tb_n=i32:1 -DBM=128 -DBN=128 -DBK=32",
    "fp8": f"{MATMUL} -T[ab]=*fp8e4nv:16 -Tb_k=i32:1 -DBM=64 -DBN=64 -DBK=64",
    "flat": "ops/matmul.tri -n matmul -T*=i32:16 -T[abc]=*fp16:16 -T[ab]_k=i32:1 -Tc_n=i32:1 -DBM=16 -DBN=128 -DBK=64",
    "attention": "bench/kernels/attention.py -n attention -T*=*bf16:16 -TS=i32:16 -Tscale=fp32"
    " -DD=64 -DCAUSAL=False -DBM=64 -DBN=64",
    "softmax": "bench/kernels/rows.py -n softmax -T*=i32 -Tx=*fp16:16 -Tout=*fp16:16 -DBLOCK=65536",
}
TARGETS = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_110a", "sm_120a"]


def words_of(call):
    source, *words = call.split()
    return ROOT / source, *words


def skip_if_ptxas_is_old(done):
    if re.search("not defined for option 'gpu-name'|Unsupported .version", done.stderr):
        pytest.skip("this ptxas is older than the target")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CALLS)
def test_ptxas_neither_spills_nor_serialises(tritonc, ptxas, name, target):
    done = tritonc(*words_of(CALLS[name]), "-t", target, "--werror", "-o", "k.o", status=None)
    skip_if_ptxas_is_old(done)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("target", "assembly", "version"),
    [
        ("sm_80", "add.u32 $0, $1, $1;", "8.0"),
        ("sm_80", "cvt.rn.satfinite.f16x2.f32 $0, $1, $1;", "8.1"),
        ("sm_90a", "{.reg .f32 t; max.f32 t, $1, $1; fma.rn.f32 $0, t, t, t;}", "8.4"),
        ("sm_100a", "{.reg .b8 t; cvt.rn.satfinite.e2m1x2.f32 t, $1, $1; cvt.rn.f16x2.e2m1x2 $0, t;}", "8.6"),
        ("sm_100a", "cvt.rs.bf16x2.f32 $0, $1, $1, $1;", "8.7"),
        ("sm_100a", "max.f32 $0, $1, $1, $1;", "8.8"),
    ],
)
def test_the_ptx_version_is_what_the_assembly_needs(tritonc, ptxas, target, assembly, version):
    source = f"""
        @triton.jit
        def k(x):
            tl.store(x, tl.inline_asm_elementwise("{assembly}", "=r,r", [tl.load(x)], tl.int32, True, 1))
    """
    assert f".version {version}\n.target {target}\n" in tritonc.compile(source, "-Tx=*i32", "-t", target)
    done = tritonc("k.tri", "-Tx=*i32", "-t", target, "-o", "k.cubin", status=None)
    skip_if_ptxas_is_old(done)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("asked", "target"),
    [
        *((f"cuda:{sm}:32", f"sm_{sm}") for sm in (75, 87)),
        *((f"cuda:{sm}:32", f"sm_{sm}a") for sm in (103, 110, 120, 121)),
        ("cuda:88:32", "sm_86"),
        ("cuda:130:32", "sm_120"),
        ("sm_120a@sm_90a", "sm_90a"),
    ],
)
def test_a_gpu_gets_the_best_target_that_it_runs(tritonc, asked, target):
    assert f".target {target}\n" in tritonc.compile(
        "@triton.jit\ndef k(x):\n    tl.store(x, 1)", "-Tx=*i32", "-t", asked
    )


def test_a_scan_keeps_no_register_for_each_step_between_threads(tritonc, ptxas):
    call = "bench/kernels/rows.py -n cumsum -T*=i32:16 -Tx=*fp32:16 -Tout=*fp32:16 -DBLOCK=4096 -w 4"
    tritonc(*words_of(call), "-t", "sm_90a", "-o", "k.cubin", "-o", "k.json")
    # A thread has 32 elements in 8 vectors, and each vector meets 7 partners.
    assert json.loads((tritonc.folder / "k.json").read_text())["kernels"][0]["registers"] < 32 + 8 * 7


def test_stages_shrink_to_fit_shared_memory(tritonc):
    call = words_of(f"{MATMUL} -Tb_n=i32:1 -DBM=128 -DBN=128 -DBK=64 -ns 6 -w 8")
    for target, stages, limit in [("sm_80", 5, 163 << 10), ("sm_86", 3, 99 << 10), ("sm_87", 5, 163 << 10)]:
        assert f"with {stages} stages" in tritonc(*call, "-t", target, "--explain", "-o", "k.json").stderr
        sizes = re.findall(r'"shared_memory": (\d+)', json.dumps(json.loads((tritonc.folder / "k.json").read_text())))
        assert 0 < max(map(int, sizes)) <= limit


def test_blocks_that_cannot_fit_get_both_sizes(tritonc):
    source, *words = words_of(f"{MATMUL} -Tb_n=i32:1 -DBM=128 -DBN=128 -DBK=512")
    assert re.search(
        r"needs \d+ bytes of shared memory, but sm_86 has 101376", tritonc.error(source, *words, "-t", "sm_86")
    )


def test_hundreds_of_parameters_in_an_address(tritonc):
    names = [f"p{i}" for i in range(400)]
    source = f"@triton.jit\ndef k(x, {', '.join(names)}):\n    tl.store(x + {'+'.join(names)} + tl.arange(0, 1024), 1)"
    arguments = {"x": np.zeros(1027, np.int32)} | dict.fromkeys(names, 0) | {"p399": 3}
    done = tritonc.run(source, arguments, 1, "sim-sm_90a", ["--no-hints"])
    np.testing.assert_array_equal(done["x"], np.arange(1027) >= 3)


def test_the_layouts_can_be_dumped(tritonc):
    call = "bench/kernels/elementwise.py -n transpose -T*=i32:16 -Tx=*fp16:16 -Tout=*fp16:16 -DBLOCK_R=64 -DBLOCK_C=64"
    dump = tritonc(*words_of(call), "--dump=coalesce").stdout
    loaded = re.search(r"(%\d+): fp16\[64, 64\] = load", dump)[1]
    assert f"{loaded} lies in" in dump and f"{loaded} is copied to" in dump


def test_a_gather_along_a_middle_axis(tritonc, gpu_device):
    source = """
        @triton.jit
        def k(x, picks, out):
            at = tl.arange(0, 40).reshape(2, 5, 4)
            tl.store(out + at, tl.gather(tl.load(x + at), tl.load(picks + at), 1))
    """
    x = np.arange(40, dtype=np.float32).reshape(2, 5, 4)
    picks = np.random.default_rng(0).integers(0, 5, x.shape, np.int32)
    done = tritonc.run(source, {"x": x, "picks": picks, "out": np.zeros_like(x)}, 1, gpu_device)
    np.testing.assert_array_equal(done["out"], np.take_along_axis(x, picks, 1))


@pytest.mark.parametrize(("dtype", "power"), [("i4", 30), ("u4", 31), ("i8", 62), ("u8", 63), ("f8", 40)])
def test_wide_numbers_round_once_to_bf16(tritonc, gpu_device, dtype, power):
    source = """
        @triton.jit
        def k(x, out):
            tl.store(out + tl.arange(0, 8), tl.load(x + tl.arange(0, 8)).to(tl.bfloat16))
    """
    tie, step = 2**power + 2 ** (power - 8), 2 ** (power - 7)
    signs = [1 if dtype[0] == "u" else -1] * 4 + [1] * 4
    sizes = [tie - 1, tie, tie + 1, tie + step - 1] * 2
    x = np.array([sign * size for sign, size in zip(signs, sizes, strict=True)], dtype)
    done = tritonc.run(source, {"x": x, "out": np.zeros(8, ml_dtypes.bfloat16)}, 1, gpu_device)
    want = signs * (2.0**power + step * np.array([0, 0, 1, 1.0] * 2))
    np.testing.assert_array_equal(done["out"].astype(np.float64), want)


@pytest.mark.parametrize(
    ("sem", "rest", "releases"),
    [
        ("'release'", "pass", True),
        ("None", "pass", False),
        ("None", "tl.store(x + 1, 2.0)", True),
        ("None", "while tl.atomic_add(x + 1, 0.0) == 0: pass", True),
        ("'relaxed'", "tl.store(x + 1, 2.0)", False),
    ],
)
def test_an_unused_sum_of_floats_releases_if_it_may_be_a_signal(tritonc, sem, rest, releases):
    source = f"@triton.jit\ndef k(x, flag):\n    tl.atomic_add(flag, 1.0, sem={sem})\n    {rest}"
    tritonc(tritonc.source(source), "-T*=*fp32:16", "-t", "sm_80", "-o", "k.ptx")
    ordering = re.search(r"\b(?:red|atom)\.\S+", (tritonc.folder / "k.ptx").read_text())[0]
    assert (".relaxed" not in ordering) == releases


@pytest.mark.parametrize("sem", ["acquire", "acq_rel"])
@pytest.mark.parametrize(
    ("poll", "acquires"),
    [("tl.load(flag, volatile=True)", True), ("tl.atomic_add(flag, 0, sem='relaxed')", True), ("1", False)],
)
def test_an_unused_atomic_acquires_what_was_polled_for(tritonc, poll, acquires, sem):
    source = f"""
        @triton.jit
        def k(flag, x, out):
            while {poll} == 0:
                pass
            tl.atomic_add(flag, 1, sem="{sem}")
            tl.store(out + tl.arange(0, 1024), tl.load(x + tl.arange(0, 1024)))
    """
    tritonc(tritonc.source(source), "-T*=*i32:16", "-t", "sm_80", "-o", "k.ptx")
    between = re.search(r"\bred\.(.*?)ld\.global", (tritonc.folder / "k.ptx").read_text(), re.S)[1]
    assert re.findall(r"fence\.acq_rel\.gpu|bar\.sync", between) == ["fence.acq_rel.gpu"] * acquires + ["bar.sync"]
