"""Norms, activations and rotations."""

import torch
from stubs import provide
from workloads.common import Step, counted, lengths, normal, size, training, workload
from workloads.loaders import load_gems, load_sglang


@workload("liger.geglu_train", "memory")
def geglu() -> Step:
    """Gemma 2 9B. The backward pass writes the gradients over its inputs, so it gets copies."""
    from liger_kernel.ops.geglu import LigerGELUMulFunction

    gate, up = (normal(size(4096, 8), 14336) for _ in range(2))
    step = training(lambda a, b: LigerGELUMulFunction.apply(a.clone(), b.clone()), gate, up)
    return counted(step, rewritten=gate.nbytes + up.nbytes)


@workload("gems.batch_norm_train", "memory", cost=20)
def batch_norm() -> Step:
    """From ResNet-50."""
    module, channels = load_gems("ops.batch_norm"), size(512, 4)
    x, incoming = (normal(32, channels, 28, 28) for _ in range(2))
    weight, bias, running = normal(channels), normal(channels), (torch.zeros(channels), torch.ones(channels))

    def step() -> tuple[torch.Tensor, ...]:
        y, *saved = module.batch_norm(x, weight, bias, *running, True)
        return y, *module.batch_norm_backward(incoming, x, weight, *running, *saved, True, output_mask=[True] * 3)

    return step


@workload("gems.log_softmax_train", "memory", cost=5)
def log_softmax() -> Step:
    module = load_gems("ops.log_softmax")
    logits, incoming = (normal(size(4096, 16), 32000) for _ in range(2))

    def step() -> tuple[torch.Tensor, torch.Tensor]:
        y = module.log_softmax(logits, 1)
        return y, module.log_softmax_backward(incoming, y, 1, logits.dtype)

    return step


@workload("sglang.dual_rms_norm_decode", "memory")
def dual_rms_norm() -> Step:
    """Grok's norms before and after a residual sum."""
    x, residual = normal(2, size(64, 4), 6144)
    weights, norm = normal(2, 6144), load_sglang("layers.elementwise").fused_dual_residual_rmsnorm
    return lambda: norm(x, residual, *weights, 1e-5)


@workload("xformers.rope_padded_decode", "memory")
def rope_padded() -> Step:
    """Rotates a token of each request, and appends its key and value to the cache."""
    provide("xformers", _is_triton_available=lambda: True)
    from xformers.ops.fmha.attn_bias import BlockDiagonalCausalWithOffsetPaddedKeysMask as Mask
    from xformers.ops.rope_padded import rope_padded as rotate

    requests, context = size(64, 2), size(1024, 64)
    q, k, v = (normal(1, requests, heads, 128) for heads in (32, 8, 8))
    caches = q.new_zeros(2, 1, requests * context, 8, 128).unbind()
    mask = Mask.from_seqlens([1] * requests, context, lengths(requests, context).tolist(), device=q.device)
    traffic = 2 * (q.nbytes + k.nbytes + v.nbytes)
    return counted(lambda: (rotate(q, k, v, *caches, mask, theta=500000.0), caches), traffic)
