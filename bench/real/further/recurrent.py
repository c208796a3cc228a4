"""Linear attention, in chunks and a token at a time."""

import torch
from torch.nn.functional import normalize, silu
from workloads.common import Step, counted, normal, size, training, uniform, workload
from workloads.loaders import LAYERS, load_vllm


@workload("vllm.lightning_attn_prefill", "recurrent", cost=10)
def lightning() -> Step:
    """MiniMax-Text-01 over 4 GPUs. vLLM gives these kernels fp32."""
    heads = size(16, 2)
    q, k, v = silu(torch.randn(3, 1, heads, size(8192, 512), 128))
    slopes, state = 2 ** -torch.linspace(0.5, 8, heads), torch.randn(1, heads, 128, 128)
    attend = load_vllm(f"{LAYERS}.lightning_attn").lightning_attention
    return counted(lambda: attend(q, k, v, slopes, kv_history=state), tf32=4 * q.numel() * 128)


@workload("fla.retention_train", "recurrent", cost=25)
def retention() -> Step:
    """The forward pass writes the state and reads it. The backward has twice as many products."""
    from fla.ops.retention import fused_chunk_retention

    q, k, v = (normal(size(4, 1), size(2048, 128), size(16, 2), 128) for _ in range(3))
    step = training(lambda *tensors: fused_chunk_retention(*tensors)[0], q, k, v)
    return counted(step, bf16=3 * 4 * q.numel() * 128)


@workload("fla.rwkv7_decode", "recurrent", cost=5)
def rwkv7_decode() -> Step:
    from fla.ops.rwkv7.fused_recurrent import fused_mul_recurrent_rwkv7

    batch, heads = size(16, 2), 40
    shape = batch, 1, heads, 64
    r, k, v = normal(3, *shape)
    decay, key = uniform(-0.6, -0.01, *shape, dtype=torch.bfloat16), normalize(normal(*shape), dim=-1)
    rate, state = normal(*shape).sigmoid(), torch.randn(batch, heads, 64, 64)
    return lambda: fused_mul_recurrent_rwkv7(r, decay, k, v, key, rate, initial_state=state, output_final_state=True)
