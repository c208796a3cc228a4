"""The builtins of `tl` that the conformance cases leave out, run and compared with numpy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

X = np.arange(24, dtype=np.int32).reshape(4, 6) * 7 % 23


def inserted(rows, columns, part):
    whole = X.copy()
    whole[rows, columns] = part
    return whole


RESULTS = {
    "x[1:, ::2]": X[1:, ::2],
    "x[::-1, -2]": X[::-1, -2],
    "x[..., None, 4:0:-3]": X[..., None, 4:0:-3],
    "x[2][3]": X[2, 3],
    "x.T": X.T,
    "x.reshape(2, 3, 4).permute(2, 0, 1)": X.reshape(2, 3, 4).transpose(2, 0, 1),
    "tl.cat(x[0], x[1, :4])": np.concatenate([X[0], X[1, :4]]),
    "tl.cat(x[:, :1], x, dim=1)": np.concatenate([X[:, :1], X], 1),
    "tl.interleave(x, -x)": np.stack([X, -X], -1).reshape(4, 12),
    "tl.join(x[0, 0], x[1, 1])": [X[0, 0], X[1, 1]],
    "tl.argmin(x, 0, keep_dims=True)": X.argmin(0),
    "x.max(1, return_indices=True)[1]": X.argmax(1),
    "tl.xor_sum(x)": np.bitwise_xor.reduce(X, None),
    "tl.reduce_or(x, 0)": np.bitwise_or.reduce(X, 0),
    "tl.reduce(x, 1, larger)": X.max(1),
    "tl.associative_scan(x, 1, larger, reverse=True)": np.maximum.accumulate(X[:, ::-1], 1)[:, ::-1],
    "tl.map_elementwise(larger, x, x[0])": np.maximum(X, X[0]),
    "tl.histogram(x.ravel().to(tl.int64), 8, mask=x.ravel() != 5)": np.bincount(X[X != 5], minlength=8)[:8],
    "al.extract_slice(x, (one, one), (2, 3), (1, 2))": X[1:3, 1::2],
    "al.insert_slice(x, -x[:2, :3], (one, one), (2, 3), (2, 2))": inserted(slice(1, 4, 2), slice(1, 6, 2), -X[:2, :3]),
    "tl.get_element(x, (one, 2 * one))": X[1, 2],
    "al.cast(x * 20, tl.int8, overflow_mode='saturate')": np.minimum(X * 20, 127),
    "Pair(low=x, high=one).high + Pair(x, one)[0]": X + 1,
    "tl.load(source.to(tl.int64).to(tl.pointer_type(tl.int32)) + 5 - one)": X[0, 4],
}


def test_expressions_on_a_block(tritonc, device):
    stores = "".join(f"    put(out + {48 * k}, {expression})\n" for k, expression in enumerate(RESULTS))
    source = f"""
from typing import NamedTuple
import triton.language.extra.cann.extension as al

class Pair(NamedTuple):
    low: tl.tensor
    high: tl.tensor

@triton.jit
def larger(a, b):
    if a > b:
        return a
    return b

@triton.jit
def put(out, value):
    tl.store(out + tl.arange(0, value.numel), value.ravel())

@triton.jit
def kernel(source, out):
    x = tl.load(source + tl.arange(0, 24)).reshape(4, 6)
    one = tl.num_programs(0)
    al.compile_hint(x, "dot_pad_only_k")
{stores}"""
    out = tritonc.run(source, {"source": X, "out": np.zeros((len(RESULTS), 48), np.int32)}, device=device)["out"]
    for row, (expression, want) in zip(out, RESULTS.items(), strict=True):
        assert_array_equal(row[: np.size(want)], np.ravel(want), expression)


def test_atomics(tritonc, device):
    source = """
    @triton.jit
    def kernel(values, highest, lowest, lock, old):
        i = tl.arange(0, 4)
        v = tl.load(values + 4 * tl.program_id(0) + i)
        tl.atomic_max(highest + i, v, sem="relaxed")
        tl.atomic_min(lowest + i, v, mask=i < 3, scope="sys")
        if tl.program_id(0) == 0:
            tl.store(old, tl.atomic_cas(lock, 5, 6))
            tl.store(old + 1, tl.atomic_xchg(lock + 1, 9))
    """
    values = np.float32([[-1, 2, -3, 4], [-5, -6, 7, 0.5], [-0.25, 1, -9, 8]])
    start = np.float32([-2, 1.5, -4, 3])
    arguments = {"values": values, "highest": start, "lowest": start, "lock": np.int32([5, 7]), "old": np.int32([0, 0])}
    out = tritonc.run(source, arguments, grid=3, device=device)
    assert_array_equal(out["highest"], [-0.25, 2, 7, 8])
    assert_array_equal(out["lowest"], [-5, -6, -9, 3])
    assert (out["lock"].tolist(), out["old"].tolist()) == ([6, 9], [5, 7])


def test_descriptors(tritonc, device):
    source = """
    @triton.jit
    def kernel(x, padded, picked, total, M, N):
        whole = tl.make_tensor_descriptor(x, [M, N], [8, 1], [4, 8], padding_option="nan")
        at = tl.arange(0, 4)[:, None] * 8 + tl.arange(0, 8)
        tl.store(padded + at, whole.load([-1, 0]))
        rows = tl.make_tensor_descriptor(x, whole.shape, whole.strides, [1, 8])
        tl.store(picked + at, rows.gather(4 - 2 * tl.arange(0, 4), 4))
        tl.make_tensor_descriptor(total, [2, 5], [8, 1], whole.block_shape).atomic_add([0, 0], whole.load([0, 0]))
    """
    x, zeros = np.arange(32, dtype=np.float32).reshape(4, 8), np.zeros((4, 8), np.float32)
    out = tritonc.run(
        source, {"x": x, "padded": zeros, "picked": zeros, "total": zeros + 1, "M": 3, "N": 6}, device=device
    )
    padded, picked, total = zeros + np.nan, zeros.copy(), zeros + 1
    padded[1:, :6], picked[1:3, :2] = x[:3, :6], x[[2, 0], 4:6]
    total[:2, :5] += x[:2, :5]
    for name, want in {"padded": padded, "picked": picked, "total": total}.items():
        assert_array_equal(out[name], want, name)


def test_dot_with_two_batch_axes_and_a_narrow_result(tritonc, device):
    source = """
    @triton.jit
    def kernel(x, out):
        i = tl.arange(0, 96)
        a = tl.load(x + i).reshape(2, 3, 4, 4)
        product = tl.dot(a, a.T, a, out_dtype=tl.float16)
        tl.static_assert(product.dtype == tl.float16)
        tl.store(out + i, product.ravel())
    """
    a = (np.arange(96) % 5).astype(np.float16).reshape(2, 3, 4, 4)
    assert_array_equal(tritonc.run(source, {"x": a, "out": a * 0}, device=device)["out"], a @ a.swapaxes(2, 3) + a)


ASSEMBLY = """
@triton.jit
def kernel(x: "*i32"):
    i = tl.arange(0, 64)
    low, high = tl.inline_asm_elementwise("and.b32 $0, $2, 15; shr.u32 $1, $2, 4;", "=r,=r,r", [tl.load(x + i)],
                                          (tl.int32, tl.int32), is_pure=True, pack=1)
    tl.store(x + i, 100 * high + low)
"""


def test_inline_assembly(tritonc, gpu_device):
    x = np.arange(64, dtype=np.int32)
    assert_array_equal(tritonc.run(ASSEMBLY, {"x": x}, device=gpu_device)["x"], x // 16 * 100 + x % 16)


@pytest.mark.parametrize(
    "constraints, target, message",
    [("=r,=r,r", "cpu", "only for a GPU"), ("=r,r", "sm_80", "name 1 outputs and 1 inputs")],
)
def test_inline_assembly_is_checked(tritonc, constraints, target, message):
    assert message in tritonc.error(ASSEMBLY.replace("=r,=r,r", constraints), "-t", target, output="ir")


def test_assembly_that_ptxas_refuses_is_located(tritonc, ptxas):
    errors = tritonc.error(ASSEMBLY.replace("shr.u32", "shr.f32"), output="cubin")
    assert errors.startswith("k.tri:4:") and "this assembly is not valid on sm_80; Unexpected instruction" in errors


def test_a_hint_works_as_a_statement(tritonc):
    source = """
    @triton.jit
    def kernel(x: "*i32", n: tl.int32):
        tl.multiple_of(n, 16)
        tl.store(x + n, 1)
    """
    assert "hint" in tritonc.compile(source, output="ir")


def test_a_combiner_may_make_a_block_to_learn_a_type(tritonc, device):
    source = """
        @triton.jit
        def larger(a, b):
            keep = a > b
            if (a + tl.zeros((1,), tl.int1)).dtype.is_floating():
                keep |= a != a
            return tl.where(keep, a, b)

        @triton.jit
        def k(x):
            tl.store(x + tl.arange(0, 4), tl.associative_scan(tl.load(x + tl.arange(0, 4)), 0, larger))
    """
    out = tritonc.run(source, {"x": np.array([2, 1, np.nan, 3], np.float32)}, device=device)
    np.testing.assert_array_equal(out["x"], [2, 2, np.nan, np.nan])


def test_only_equal_reductions_are_shared(tritonc, device):
    source = """
        @triton.jit
        def k(x, out, n):
            i = tl.arange(0, 4)
            v = tl.load(x + i[:, None] * 4 + i)
            if n > 100:
                tl.store(out + i, tl.sum(v, 0))
            tl.store(out + i, tl.sum(v, 0) + tl.sum(v, 0) * 2 + tl.sum(v, 1) * 5 + tl.max(v, 0) * 7)
    """
    x = X[:, :4].copy()
    out = tritonc.run(
        source, {"x": x, "out": np.zeros(4, np.int32), "n": 3}, device=device, options=["--dump=simplify"]
    )
    assert_array_equal(out["out"], x.sum(0) * 3 + x.sum(1) * 5 + x.max(0) * 7)
    assert out.stdout.count(" reduce") == 4


@pytest.mark.parametrize("method", ["logical_and", "logical_or"])
def test_logical_operations_take_only_bools(tritonc, method):
    source = f"@triton.jit\ndef kernel(x: '*i32'):\n    v = tl.load(x)\n    tl.store(x, (v > 0).{method}(OTHER))"
    assert tritonc.run(source.replace("OTHER", "v > 5"), {"x": np.int32([2])})["x"][0] == (method == "logical_or")
    assert "must be a bool" in tritonc.error(source.replace("OTHER", "v"), output="ir")
