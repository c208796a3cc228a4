"""A second suite, of kernels in other idioms: `gpu.py --suite idioms`. The two compilers must agree."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate

import torch
from kernels import layers, sequences, training
from triton import cdiv
from workload import Workload, configs, randn
from workloads import BF16, DEEP, F8, F32, FLAT, LARGE, TILES, product, product_int4, whole_row

SQUARE = "BM BN num_warps num_stages"
ATTENTION = configs(SQUARE, (128, 128, 8, 3), (128, 128, 8, 2), (128, 64, 8, 3), (64, 64, 4, 3), (128, 64, 4, 3))


def convolution(batch: int, side: int, c: int, f: int) -> Workload:
    pixels = batch * side * side
    args = dict(image=randn(pixels, c), filters=randn(f, 9 * c), out=randn(pixels, f), batch=batch)
    args |= dict(H=side, W=side, C=c, F=f, R=3)
    return Workload(
        layers.convolution,
        args,
        lambda t: (f // t["BN"], cdiv(pixels, t["BM"])),
        LARGE,
        ["out"],
        flops=18 * pixels * c * f,
    )


def gated(m: int, n: int, k: int) -> Workload:
    x, w_gate, w_up = randn(m, k, dtype=BF16), randn(n, k, dtype=BF16), randn(n, k, dtype=BF16)
    args = dict(x=x, w_gate=w_gate, w_up=w_up, out=randn(m, n, dtype=BF16), M=m, N=n, K=k)
    tiles = configs(TILES, (128, 128, 64, 8, 3), (128, 128, 64, 8, 4), (128, 64, 64, 4, 3))
    return Workload(
        layers.gated, args, lambda t: (cdiv(n, t["BN"]), cdiv(m, t["BM"])), tiles, ["out"], flops=4 * m * n * k
    )


def scaled_int8(m: int, n: int, k: int) -> Workload:
    a, b = (torch.randint(-127, 128, (rows, k), device="cuda", dtype=torch.int8) for rows in (m, n))
    args = dict(a=a, b=b, row_scales=randn(m, dtype=F32), column_scales=randn(n, dtype=F32))
    args |= dict(out=randn(m, n, dtype=BF16), M=m, N=n, K=k)
    return Workload(
        layers.scaled_int8, args, lambda t: (cdiv(m, t["BM"]) * cdiv(n, t["BN"]),), DEEP, ["out"], flops=2 * m * n * k
    )


def block_scaled_fp8(m: int, n: int, k: int) -> Workload:
    args = dict(a=randn(m, k, dtype=F8), b=randn(n, k, dtype=F8), a_scales=randn(m, k // 128, dtype=F32))
    args |= dict(b_scales=randn(n // 128, k // 128, dtype=F32), out=randn(m, n, dtype=BF16), M=m, N=n, K=k)
    tiles = configs(TILES, (128, 128, 128, 8, 4), (64, 128, 128, 4, 3), (64, 128, 128, 4, 4))
    return Workload(
        layers.block_scaled_fp8,
        args,
        lambda t: (cdiv(m, t["BM"]), cdiv(n, t["BN"])),
        tiles,
        ["out"],
        flops=2 * m * n * k,
    )


def batched(batch: int, m: int, n: int, k: int) -> Workload:
    a, b = randn(batch, m, k), randn(batch, k, n)
    return Workload(
        layers.batched,
        dict(a=a, b=b, out=randn(batch, m, n), M=m, N=n, K=k),
        lambda t: (cdiv(n, t["BN"]), cdiv(m, t["BM"]), batch),
        LARGE,
        ["out"],
        lambda: a @ b,
        lambda: [a @ b],
        2 * batch * m * n * k,
    )


def int4_prefill(m: int, n: int, k: int) -> Workload:
    return replace(product_int4(m, n, k), configs=LARGE, flops=2 * m * n * k)


def tf32(size: int) -> Workload:
    """Both operands are stored by rows, so B is not consecutive along K. torch would not round to tf32."""
    tiles = configs(TILES, (128, 256, 32, 8, 3), (128, 128, 32, 4, 3))
    return replace(product(size, size, size, F32, tiles=tiles), library=None)


def packed_attention(lengths: tuple[int, ...], heads: int, group: int, d: int) -> Workload:
    q, out = (randn(sum(lengths), heads, d, dtype=BF16) for _ in range(2))
    k, v = (randn(sum(lengths), heads // group, d, dtype=BF16) for _ in range(2))
    starts = torch.tensor([0, *accumulate(lengths)], device="cuda", dtype=torch.int32)
    args = dict(q=q, k=k, v=v, out=out, starts=starts, scale=d**-0.5, q_token=heads * d, q_head=d)
    args |= dict(kv_token=heads // group * d, kv_head=d, GROUP=group, D=d)
    return Workload(
        sequences.packed_attention,
        args,
        lambda t: (cdiv(max(lengths), t["BM"]), heads, len(lengths)),
        ATTENTION,
        ["out"],
        flops=sum(2 * heads * n * n * d for n in lengths),
    )


def window_attention(heads: int, s: int, d: int, window: int) -> Workload:
    q, k, v, out = (randn(heads, s, d) for _ in range(4))
    args = dict(q=q, k=k, v=v, out=out, lse=randn(heads, s, dtype=F32), S=s, scale=d**-0.5, WINDOW=window, D=d)
    return Workload(
        sequences.window_attention,
        args,
        lambda t: (s // t["BM"], heads),
        ATTENTION,
        ["out", "lse"],
        flops=4 * heads * s * window * d,
    )


def linear_attention(heads: int, t: int, d: int) -> Workload:
    q, k, v, out = (randn(heads, t, d, dtype=BF16) for _ in range(4))
    return Workload(
        sequences.linear_attention,
        dict(q=q, k=k, v=v, out=out, T=t, scale=d**-0.5, K=d, V=d),
        lambda c: (d // c["BV"], heads),
        configs("BT BV num_warps num_stages", (64, 64, 4, 3), (64, 64, 4, 2), (64, 128, 8, 3), (128, 128, 8, 2)),
        ["out"],
        flops=4 * heads * t * d * (d + 64),
    )


def adam(n: int) -> Workload:
    outputs = ["new_weight", "new_mean", "new_variance"]
    args = {name: randn(n, dtype=BF16) for name in ["weight", "grad", "mean", *outputs]}
    scalars = dict(n=n, rate=0.1, beta1=0.9, beta2=0.99, eps=1e-8)
    args |= dict(variance=randn(n, dtype=BF16).abs())
    return Workload(training.adam, args | scalars, lambda c: (cdiv(n, c["BLOCK"]),), FLAT, outputs)


def column_sums(rows: int, cols: int, parts: int) -> Workload:
    args = dict(x=randn(rows, cols, dtype=BF16), parts=randn(parts, cols, dtype=F32), rows=rows, cols=cols)
    return Workload(
        training.column_sums,
        args | dict(share=rows // parts),
        lambda c: (cdiv(cols, c["BC"]), parts),
        configs("BR BC num_warps", (32, 128, 4), (64, 64, 4), (128, 128, 8)),
        ["parts"],
    )


def quantise_rows(rows: int, cols: int) -> Workload:
    x = randn(rows, cols, dtype=BF16)
    args = dict(x=x, out=x.to(torch.int8), scales=randn(rows, dtype=F32), x_stride=cols, out_stride=cols, cols=cols)
    return Workload(training.quantise_rows, args, lambda _: (rows,), whole_row(cols), ["out", "scales"])


def generated_pointwise(batch: int) -> Workload:
    n = batch * 2048 * 2560
    return Workload(
        training.generated_pointwise,
        dict(in_ptr0=randn(n), in_ptr1=randn(2560), in_ptr2=randn(n), out_ptr0=randn(n), xnumel=n),
        lambda c: (cdiv(n, c["XBLOCK"]),),
        configs("XBLOCK num_warps", (512, 8), (1024, 4), (2048, 4)),
        ["out_ptr0"],
    )


def generated_reduction(rows: int, cols: int) -> Workload:
    return Workload(
        training.generated_reduction,
        dict(in_ptr0=randn(rows, cols), in_ptr1=randn(cols), out_ptr0=randn(rows, cols), xnumel=rows, rnumel=cols),
        lambda c: (cdiv(rows, c["XBLOCK"]),),
        configs("XBLOCK RBLOCK num_warps", (1, 2048, 8), (1, 1024, 4), (8, 512, 8)),
        ["out_ptr0"],
    )


def channel_bias(batch: int, channels: int, pixels: int) -> Workload:
    n = batch * channels * pixels
    args = dict(x=randn(n), bias=randn(channels), out=randn(n), n=n, channels=channels, pixels=pixels)
    return Workload(training.channel_bias, args, lambda c: (cdiv(n, c["BLOCK"]),), FLAT, ["out"])


SUITE: dict[str, Callable[[], Workload]] = {
    "matmul/convolution": partial(convolution, 64, 28, 256, 256),
    "matmul/gated": partial(gated, 4096, 5632, 2048),
    "matmul/scaled-int8": partial(scaled_int8, 4096, 8192, 4096),
    "matmul/block-scaled-fp8": partial(block_scaled_fp8, 4096, 4096, 4096),
    "matmul/batched": partial(batched, 64, 1008, 1024, 768),
    "matmul/int4-prefill": partial(int4_prefill, 2048, 4096, 4096),
    "matmul/tf32": partial(tf32, 4096),
    "matmul/odd-k": partial(product, 4096, 4096, 1023),
    "attention/packed": partial(packed_attention, (3011, 517, 4096, 1203, 2500, 77, 1900, 3333), 32, 4, 128),
    "attention/window": partial(window_attention, 64, 8192, 128, 1024),
    "attention/linear": partial(linear_attention, 128, 4096, 128),
    "memory/adam": partial(adam, 3000 * 7001),
    "memory/column-sums": partial(column_sums, 32768, 4096, 16),
    "memory/quantise-rows": partial(quantise_rows, 16384, 5120),
    "memory/generated-pointwise": partial(generated_pointwise, 8),
    "memory/generated-reduction": partial(generated_reduction, 16384, 5120),
    "memory/channel-bias": partial(channel_bias, 256, 1024, 196),
}
