"""Memory-bound steps of training, some in the flattened style of generated code."""

import triton
import triton.language as tl


@triton.jit
def adam(weight, grad, mean, variance, new_weight, new_mean, new_variance, n, rate, beta1, beta2, eps,
         BLOCK: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    g = tl.load(grad + offsets, mask).to(tl.float32)
    m = beta1 * tl.load(mean + offsets, mask).to(tl.float32) + (1 - beta1) * g
    s = beta2 * tl.load(variance + offsets, mask).to(tl.float32) + (1 - beta2) * g * g
    w = tl.load(weight + offsets, mask).to(tl.float32)
    tl.store(new_weight + offsets, w - rate * m / (tl.sqrt(s) + eps), mask)
    tl.store(new_mean + offsets, m, mask)
    tl.store(new_variance + offsets, s, mask)


@triton.jit
def column_sums(x, parts, rows, cols, share, BR: tl.constexpr, BC: tl.constexpr):
    """Each program sums `share` rows of BC columns."""
    c = tl.program_id(0) * BC + tl.arange(0, BC)
    acc = tl.zeros((BR, BC), tl.float32)
    for start in range(0, share, BR):
        r = tl.program_id(1) * share + start + tl.arange(0, BR)
        acc += tl.load(x + r[:, None] * cols + c[None, :], mask=(r[:, None] < rows) & (c[None, :] < cols), other=0.0)
    tl.store(parts + tl.program_id(1) * cols + c, tl.sum(acc, axis=0), mask=c < cols)


@triton.jit
def quantise_rows(x, out, scales, x_stride, out_stride, cols, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    c = tl.arange(0, BLOCK)
    values = tl.load(x + row * x_stride + c, mask=c < cols, other=0.0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(values)), 1e-10) / 127
    tl.store(out + row * out_stride + c, tl.floor(values / scale + 0.5).to(tl.int8), mask=c < cols)
    tl.store(scales + row, scale)


@triton.jit
def generated_pointwise(in_ptr0, in_ptr1, in_ptr2, out_ptr0, xnumel, XBLOCK: tl.constexpr):
    """Heads are moved next to tokens, with a bias and a residual."""
    xindex = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[:]
    xmask = xindex < xnumel
    x0 = xindex % 80
    x1 = xindex // 80 % 32
    x2 = xindex // 2560 % 2048
    x3 = xindex // 5242880
    tmp0 = tl.load(in_ptr0 + (x0 + 80 * x2 + 163840 * x1 + 5242880 * x3), xmask).to(tl.float32)
    tmp1 = tl.load(in_ptr1 + xindex % 2560, xmask, eviction_policy="evict_last").to(tl.float32)
    tmp2 = tl.load(in_ptr2 + xindex, xmask).to(tl.float32)
    tl.store(out_ptr0 + xindex, tl.maximum(tmp0 + tmp1, 0.0) + tmp2, xmask)


@triton.jit
def generated_reduction(in_ptr0, in_ptr1, out_ptr0, xnumel, rnumel, XBLOCK: tl.constexpr, RBLOCK: tl.constexpr):
    """An RMS norm in two sweeps."""
    xindex = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[:, None]
    xmask = xindex < xnumel
    rbase = tl.arange(0, RBLOCK)[None, :]
    total = tl.full([XBLOCK, RBLOCK], 0, tl.float32)
    for roffset in range(0, rnumel, RBLOCK):
        rindex = roffset + rbase
        rmask = rindex < rnumel
        tmp0 = tl.load(in_ptr0 + (rindex + rnumel * xindex), rmask & xmask, eviction_policy="evict_last", other=0.0)
        total = tl.where(rmask & xmask, total + tmp0.to(tl.float32) * tmp0.to(tl.float32), total)
    tmp1 = tl.rsqrt(tl.sum(total, 1)[:, None] / rnumel + 1e-6)
    for roffset in range(0, rnumel, RBLOCK):
        rindex = roffset + rbase
        rmask = rindex < rnumel
        tmp2 = tl.load(in_ptr0 + (rindex + rnumel * xindex), rmask & xmask, eviction_policy="evict_first", other=0.0)
        tmp3 = tl.load(in_ptr1 + rindex, rmask, eviction_policy="evict_last", other=0.0)
        tl.store(out_ptr0 + (rindex + rnumel * xindex), tmp2.to(tl.float32) * tmp1 * tmp3, rmask & xmask)


@triton.jit
def channel_bias(x, bias, out, n, channels, pixels, BLOCK: tl.constexpr):
    """Over a flattened NCHW array, whose sizes are known only at run time."""
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    shifted = tl.load(x + i, i < n) + tl.load(bias + i // pixels % channels, i < n)
    tl.store(out + i, tl.maximum(shifted, 0.0), i < n)
