"""Small edits of a kernel keep its fast path, and any schedule gives its results. Sums of small integers are exact."""

import numpy as np
import pytest

MATMUL = """
    @triton.jit
    def k(a, b, c, flags, N, K, BM: tl.constexpr, SPARSE: tl.constexpr = False, COUNTS: tl.constexpr = False):
        m, n, k = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * 128 + tl.arange(0, 128), tl.arange(0, 64)
        total = tl.zeros((BM, 128), tl.float32)
        for i in range(0, K, 64):
            if not SPARSE or tl.load(flags + i // 64) != 0:
                x = tl.load(a + m[:, None] * K + (i + k)[None, :])
                total += tl.dot(x, tl.load(b + (i + k)[:, None] * N + n[None, :]))
        tl.store(c + m[:, None] * N + n[None, :], total.to(tl.float16))
        if COUNTS:
            tl.store(flags + 1 + tl.atomic_add(flags, 1), 7)
"""
TYPES = ["-T*=i32", "-T[abc]=*fp16", "-Tflags=*i32", "-DBM=128"]


def small(*shape, seed=0, dtype=np.float16):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype)


def multiply(run, rows, flags, *options, **constants):
    """Six programs, of five iterations."""
    a, b = small(3 * rows, 320), small(320, 256, seed=1)
    arguments = dict(a=a, b=b, c=np.zeros((3 * rows, 256), np.float16), flags=np.array(flags, np.int32))
    done = run(MATMUL, arguments | dict(N=256, K=320, BM=rows, **constants), (3, 2), *options)
    kept = np.repeat(flags, 64) if constants.get("SPARSE") else 1
    np.testing.assert_array_equal(done["c"], (a * kept).astype(np.float32) @ b)
    return done


def on(tritonc, device):
    return lambda source, arguments, grid, *options: tritonc.run(
        source, arguments, grid, device, ["--explain", *options]
    )


def has(done, *remarks):
    return all(f"[{remark}]" in done.stderr for remark in remarks)


def test_an_atomic_after_the_loop_leaves_it_specialised(hopper):
    done = multiply(hopper, 128, [0] * 7, COUNTS=True)
    assert has(done, "tma-load", "warp-specialised", "persistent")
    np.testing.assert_array_equal(done["flags"], [6] + [7] * 6)


def test_tma_serves_mma_sync(hopper):
    assert has(multiply(hopper, 32, [0]), "tma-load", "mma-sync")


@pytest.mark.parametrize("device", ["sim-sm_100a", "sim-sm_120a"])
def test_tma_serves_later_targets(tritonc, device):
    assert has(multiply(on(tritonc, device), 128, [0]), "tma-load", "warp-specialised", "persistent", "mma-sync")


def test_a_large_tile_is_halved_where_shared_memory_is_short(tritonc):
    done = multiply(on(tritonc, "sim-sm_120a"), 256, [0])
    assert has(done, "split-iterations", "tma-load") and "through 3 stages" in done.stderr


def test_a_geforce_loads_into_its_own_cta(tritonc):
    tritonc(tritonc.source(MATMUL), *TYPES, "-t", "sm_120a", "--ptxas", "none", "-o", "k.o")
    code = (tritonc.folder / "k.o").read_bytes()
    assert b".2d.shared::cta.global" in code and b"shared::cluster" not in code


@pytest.mark.parametrize("sparse", [False, True])
def test_turing_stages_its_tiles_through_registers(tritonc, sparse):
    done = multiply(on(tritonc, "sim-sm_75"), 64, [1, 0, 1, 1, 0], SPARSE=sparse)
    assert has(done, "mma-sync", "register-staged")


def test_turing_multiplies_bytes_on_tensor_cores(tritonc):
    a, b = (np.random.default_rng(seed).integers(-128, 128, (128, 128), np.int8) for seed in range(2))
    source = MATMUL.replace("tl.float32", "tl.int32").replace(".to(tl.float16)", "")
    arguments = dict(a=a, b=b, c=np.zeros((128, 128), np.int32), flags=np.zeros(1, np.int32), N=128, K=128, BM=64)
    done = on(tritonc, "sim-sm_75")(source, arguments, 2)
    assert has(done, "mma-sync")
    np.testing.assert_array_equal(done["c"], a.astype(np.int32) @ b)


def test_loads_under_an_if_are_pipelined(tritonc, gpu_device):
    done = multiply(on(tritonc, gpu_device), 128, [1, 0, 0, 1, 1], SPARSE=True)
    assert has(done, "pipelined") or has(done, "tma-load")


def test_a_result_can_leave_by_tma(hopper):
    assert has(multiply(hopper, 128, [0], "--schedule", "tma=2"), "tma-store")


@pytest.mark.parametrize(
    "schedule", ["specialised=0,stages=4", "warps=4,ctas=2", "tma=0", "persistent=0", "stages=2", "band=2"]
)
def test_a_requested_schedule_is_followed(hopper, schedule):
    printed = multiply(hopper, 64, [0], "--schedule", schedule).stderr.split("schedule: ")[1].split()[0]
    assert set(schedule.split(",")) <= set(printed.split(","))


@pytest.mark.parametrize(
    "schedule, hint", [("warps=3", "power of two"), ("colour=1", "the names are"), ("ctas=-1", "from 1 to 16")]
)
def test_a_wrong_schedule_is_refused(tritonc, schedule, hint):
    done = tritonc(tritonc.source(MATMUL), *TYPES, "--schedule", schedule, "-o", "k.ptx", status=None)
    assert done.returncode and hint in done.stderr


def test_three_dots_overlap(hopper):
    source = """
        @triton.jit
        def k(q, r, keys, more, v, out, N):
            m, d = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 64)
            at = m[:, None] * 64 + d[None, :]
            first, second = tl.load(q + at), tl.load(r + at)
            total = tl.zeros((128, 64), tl.float32)
            for i in range(0, N, 64):
                turned = (i + d)[None, :] * 64 + d[:, None]
                scores = tl.dot(first, tl.load(keys + turned)) + tl.dot(second, tl.load(more + turned))
                total += tl.dot(tl.maximum(scores, 0).to(tl.float16), tl.load(v + (i + d)[:, None] * 64 + d[None, :]))
            tl.store(out + at, total)
    """
    q, r, keys, more, v = (small(256, 64, seed=seed) for seed in range(5))
    done = hopper(source, dict(q=q, r=r, keys=keys, more=more, v=v, out=np.zeros((256, 64), np.float32), N=256), 2)
    assert has(done, "overlapped-dots")
    np.testing.assert_array_equal(done["out"], np.maximum(q @ keys.T + r @ more.T, 0).astype(np.float32) @ v)


def test_indices_are_loaded_ahead_of_the_loads_that_use_them(tritonc):
    source = """
        @triton.jit
        def k(q, pool, pages, out, count):
            i = tl.arange(0, 64)
            at = i[:, None] * 64 + i[None, :]
            left, total = tl.load(q + at), tl.zeros((64, 64), tl.float32)
            for n in range(count):
                total += tl.dot(left, tl.load(pool + tl.load(pages + n) * 4096 + at))
            tl.store(out + at, total)
    """
    q, pool, pages = small(64, 64), small(5, 64, 64, seed=1), np.array([3, 0, 4, 4, 1, 2], np.int32)
    arguments = dict(q=q, pool=pool, pages=pages, out=np.zeros((64, 64), np.float32), count=6)
    done = on(tritonc, "sim-sm_80")(source, arguments, 1)
    assert has(done, "pipelined", "register-prefetch")
    np.testing.assert_array_equal(done["out"], q.astype(np.float32) @ pool[pages].sum(0))


def test_several_rows_of_odd_length_are_realigned(tritonc, gpu_device):
    source = """
        @triton.jit
        def k(a, c, N):
            row, j = tl.program_id(0) * 2 + tl.arange(0, 2)[:, None], tl.arange(0, 4096)[None, :]
            x = tl.load(a + row * N + j, j < N, 0.0).to(tl.float32)
            tl.store(c + row * N + j, x - tl.max(x, 1)[:, None], j < N)
    """
    a = small(6, 3001)
    done = on(tritonc, gpu_device)(source, dict(a=a, c=np.ones_like(a), N=3001), 3)
    assert has(done, "realigned") and "stores 2 bytes" not in done.stderr
    np.testing.assert_array_equal(done["c"], a - 2)


@pytest.mark.parametrize(
    "update, want",
    [
        ("total + tl.sum(x)", lambda x: x.sum((1, 2))),
        ("total - tl.sum(x)", lambda x: -x.sum((1, 2))),
        ("tl.maximum(total, tl.max(x))", lambda x: x.max((1, 2))),
        ("tl.minimum(tl.min(x), total)", lambda x: x.min((1, 2))),
    ],
)
def test_a_running_reduction_is_sunk_and_its_loads_have_the_stages_asked_for(tritonc, gpu_device, update, want):
    source = f"""
        @triton.jit
        def k(a, out, T):
            total = 0.0
            for t in tl.range(0, T, num_stages=4):
                x = tl.load(a + (tl.program_id(0) * T + t) * 1024 + tl.arange(0, 1024)).to(tl.float32)
                total = {update}
            tl.store(out + tl.program_id(0), total)
    """
    a = np.random.default_rng(0).integers(-999, 999, (3, 7, 1024)).astype(np.float16)
    done = on(tritonc, gpu_device)(source, dict(a=a, out=np.zeros(3, np.float32), T=7), 3)
    assert has(done, "sunk-reduction") and "with 4 stages" in done.stderr
    np.testing.assert_array_equal(done["out"], want(a.astype(np.float32)))
