"""Matrix products: of experts, of adapters, with quantised weights, and with persistent programs."""

import torch
import triton.language as tl
from workloads.common import Step, counted, filling, integers, normal, size, starts, uniform, workload
from workloads.loaders import LAYERS, load_sglang, load_torchao, load_vllm


@workload("vllm.batched_moe_decode", "matmul")
def batched_moe() -> Step:
    """Both products of Qwen3-235B's experts over 8 GPUs. Each expert has a buffer that its tokens partly fill."""
    module = load_vllm(f"{LAYERS}.fused_moe.fused_batched_moe")
    experts, capacity, hidden, width = 16, 64, 4096, 1536
    shapes = (experts, 2 * width, hidden), (experts, hidden, width)
    config = module.try_get_optimal_moe_config(*shapes, 8, None, capacity)
    experts, hidden, width = size(experts, 2), size(hidden, 256), size(width, 128)
    counts = integers(1, capacity + 1, experts)

    def product(n: int, k: int) -> Step:
        a, b = normal(experts, capacity, k), normal(experts, n, k, scale=0.02)
        c = a.new_zeros(experts, capacity, n)
        options = tl.bfloat16, None, None, None, False, False, False, config, False
        return filling(c, module.invoke_moe_batched_triton_kernel, a, b, c, counts, *options)

    up, down, tokens = product(2 * width, hidden), product(hidden, width), int(counts.sum())
    traffic = 2 * (experts * 3 * width * hidden + tokens * (2 * hidden + 3 * width))
    return counted(lambda: (up(), down()), traffic, bf16=6 * tokens * width * hidden)


@workload("vllm.block_int8_linear", "matmul")
def block_int8_linear() -> Step:
    """Quantises the activations by groups, then multiplies."""
    m, n, k = size(4096, 80), size(4608, 256), size(7168, 512)
    x, weight = normal(m, k), integers(-127, 128, n, k, dtype=torch.int8)
    scales = uniform(0.001, 0.002, n // 128, k // 128)
    linear = load_vllm(f"{LAYERS}.quantization.utils.int8_utils").apply_w8a8_block_int8_linear
    return counted(lambda: linear(x, weight, [128, 128], scales), int8=2 * m * n * k)


@workload("sglang.persistent_mm", "matmul")
def persistent_mm() -> Step:
    """The linear layer of deterministic inference."""
    m, n, k = size(4096, 256), size(6144, 256), size(4096, 256)
    x, weight, bias = normal(m, k), normal(n, k, scale=0.02), normal(n)
    multiply = load_sglang("batch_invariant_ops.batch_invariant_ops").matmul_persistent
    return counted(lambda: multiply(x, weight.t(), bias), bf16=2 * m * n * k)


@workload("sglang.lora_qkv_decode", "matmul")
def lora_qkv() -> Step:
    """Eight adapters of rank 32 on the Q, K and V projections of Llama 8B, with a token for each request."""
    requests, adapters, rank, hidden = size(32, 8), 8, 32, size(4096, 512)
    widths, ones = [hidden, hidden // 4, hidden // 4], torch.ones(requests, dtype=torch.int32)
    batch = load_sglang("lora.utils").LoRABatchInfo(
        use_cuda_graph=False,
        bs=requests,
        num_segments=requests,
        max_len=1,
        seg_indptr=starts(ones),
        weight_indices=torch.randperm(requests, dtype=torch.int32) % adapters,
        lora_ranks=torch.full((adapters,), rank, dtype=torch.int32),
        scalings=uniform(0.5, 2, adapters),
        seg_lens=ones,
        permutation=None,
    )
    x, out, offsets = normal(requests, hidden), normal(requests, sum(widths)), starts(torch.tensor(widths))
    a, b = normal(adapters, 3 * rank, hidden, scale=0.02), normal(adapters, sum(widths), rank, scale=0.2)
    shrink = load_sglang("lora.triton_ops.sgemm_lora_a").sgemm_lora_a_fwd
    expand = load_sglang("lora.triton_ops.qkv_lora_b").qkv_lora_b_fwd
    flops = 2 * requests * (a[0].numel() + b[0].numel())
    return counted(
        lambda: expand(shrink(x, a, batch, 3), b, batch, offsets, hidden, out), rewritten=out.nbytes, bf16=flops
    )


@workload("torchao.hqq_int4_mm", "matmul", cost=10)
def hqq_int4_mm() -> Step:
    m, n, k, group = size(2048, 256), size(4096, 256), size(4096, 256), 128
    x, weight = normal(m, k), integers(0, 256, k // 2, n, dtype=torch.uint8)
    # With blocks shorter than a group, the kernel reads up to a row past the last.
    scales, zeros = (uniform(*span, k // group + 1, n, dtype=torch.bfloat16)[:-1] for span in ((0.002, 0.004), (7, 8)))
    multiply = load_torchao("hqq.mixed_mm").triton_mixed_mm
    return counted(lambda: multiply(x, weight, scales, zeros, group), bf16=2 * m * n * k)


@workload("gemlite.w8_gemv", "matmul", cost=5)
def w8_gemv() -> Step:
    """One token, and int8 weights with a scale for each channel."""
    from gemlite import GemLiteLinear

    n, k = size(14336, 256), 4096
    weight, scales = integers(-127, 128, n, k, dtype=torch.int8), uniform(0.002, 0.004, n, 1, dtype=torch.half)
    layer, x = GemLiteLinear(8, k, k, n).pack(weight, scales, None), normal(1, k, dtype=torch.half, scale=0.25)
    return counted(lambda: layer(x), fp16=2 * n * k)
