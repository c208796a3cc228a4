"""A second suite: other kernels of the same libraries, to show whether gains on the first suite carry over."""

from workloads import H100, LAYERS

LIBRARIES = {
    "vllm==0.11.0": f"""
        vllm/attention/ops/prefix_prefill.py vllm/attention/ops/chunked_prefill_paged_decode.py
        {LAYERS}/fused_moe/fused_moe.py {LAYERS}/fused_moe/fused_batched_moe.py {LAYERS}/fused_moe/utils.py
        {LAYERS}/fused_moe/configs/{H100} {LAYERS}/quantization/utils/int8_utils.py {LAYERS}/lightning_attn.py""",
    "sglang==0.5.3": """
        sglang/srt/batch_invariant_ops/batch_invariant_ops.py sglang/srt/layers/elementwise.py
        sglang/srt/lora/utils.py sglang/srt/lora/triton_ops/sgemm_lora_a.py sglang/srt/lora/triton_ops/qkv_lora_b.py""",
    "fla-core==0.4.1": "fla/utils.py fla/ops/*/*.py fla/modules/l2norm.py",
    "gemlite==0.5.1.post1": "gemlite/*.py gemlite/configs/h100.json",
    "liger-kernel==0.8.7": """
        liger_kernel/__init__.py liger_kernel/utils.py liger_kernel/functional*.py liger_kernel/backends/*.py
        liger_kernel/ops/*.py""",
    "xformers==0.0.32.post2": """
        xformers/ops/rope_padded.py xformers/ops/_triton/rope_padded_kernels.py xformers/ops/fmha/attn_bias.py
        xformers/triton/importing.py""",
    "torchao==0.14.1": "torchao/prototype/hqq/kernels.py torchao/prototype/hqq/mixed_mm.py",
    "flag-gems==5.0.2": """
        flag_gems/utils/*.py flag_gems/runtime/[!b]*.py flag_gems/runtime/backend/[a-z]*.py
        flag_gems/runtime/backend/__init__.py flag_gems/runtime/backend/_nvidia/* flag_gems/fused/flash_mla.py
        flag_gems/ops/batch_norm.py flag_gems/ops/log_softmax.py""",
}
