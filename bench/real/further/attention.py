"""Attention over paged caches, and in training."""

import torch
from workloads.common import (
    Step,
    causal_pairs,
    counted,
    filling,
    lengths,
    normal,
    pages,
    size,
    starts,
    training,
    workload,
)
from workloads.loaders import load_gems, load_vllm


@workload("vllm.prefix_prefill", "attention", cost=10, requests=4, queries=1024)
@workload("vllm.paged_decode", "attention", requests=32, queries=1)
def paged(requests: int, queries: int) -> Step:
    """The cache has PagedAttention's layout: keys in runs of 8 channels, and values transposed."""
    requests, queries, context = size(requests, 2), size(queries, 32), size(4096, 128)
    table, contexts = pages(requests, context), lengths(requests, context)
    q, k, v = (normal(requests * queries, heads, 128) for heads in (32, 8, 8))
    caches = normal(table.numel(), 8, 16, 16, 8), normal(table.numel(), 8, 128, 16)
    out, first, one = torch.zeros_like(q), starts(torch.full((requests,), queries)), torch.ones(())
    batch = table, first, contexts, context, queries
    if queries > 1:
        attend = load_vllm("attention.ops.prefix_prefill").context_attention_fwd
    else:
        attend = load_vllm("attention.ops.chunked_prefill_paged_decode").chunked_prefill_paged_decode
    step = filling(out, attend, q, k, v, out, "auto", *caches, *batch, one, one, sm_scale=128**-0.5)
    traffic = 2 * (q.nbytes + int(contexts.sum()) * k[0].nbytes)
    return counted(step, traffic, bf16=4 * causal_pairs(queries, contexts) * 32 * 128)


@workload("gems.flash_mla_decode", "attention", cost=8)
def flash_mla() -> Step:
    """DeepSeek-V3 with all of its heads on one GPU, and pages of 64 tokens."""
    requests, context, heads = size(64, 2), size(4096, 256), 128
    table = torch.randperm(requests * context // 64, dtype=torch.int32).view(requests, -1)
    q, cache = normal(requests, 1, heads, 576), normal(table.numel(), 64, 1, 576)
    contexts, attend = lengths(requests, context), load_gems("fused.flash_mla").flash_mla
    tokens = int(contexts.sum())
    return counted(
        lambda: attend(q, table, cache, context, 64, requests, 1, contexts, heads, 1, 576, 512, True),
        2 * (requests * heads * (576 + 512) + tokens * 576),
        bf16=2 * tokens * heads * (576 + 512),
    )


@workload("fla.causal_attn_train", "attention", cost=15)
def causal_attention() -> Step:
    """The forward pass has two products. The backward has five, with the scores that it must compute again."""
    from fla.ops.attn import parallel_attn

    batch, length = size(2, 1), size(4096, 256)
    q, k, v = (normal(batch, length, heads, 128) for heads in (size(32, 4), size(8, 1), size(8, 1)))
    return counted(training(parallel_attn, q, k, v), bf16=7 * q.numel() * length)
