"""The library of ops, on torch tensors of the CPU or a GPU, with autograd but for those of inference."""

from ._attention import attention, rope
from ._inference import Weights, cached_attention, embedding, linear, sample, swiglu
from ._products import BlockLayout, matmul, sampled_matmul, sparse_matmul
from ._rows import cross_entropy, layer_norm, rms_norm, softmax

__all__ = [
    "BlockLayout",
    "Weights",
    "attention",
    "cached_attention",
    "cross_entropy",
    "embedding",
    "layer_norm",
    "linear",
    "matmul",
    "rms_norm",
    "rope",
    "sample",
    "sampled_matmul",
    "softmax",
    "sparse_matmul",
    "swiglu",
]
