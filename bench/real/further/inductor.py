"""`torch.compile` of two small functions. Only Inductor's Triton kernels count."""

import torch
from torch.nn.functional import gelu, layer_norm, linear
from workloads.common import Step, integers, normal, size, training, uniform, workload
from workloads.models import compiled


@workload("inductor.dit_mlp_train", "inductor", cost=40)
def dit_mlp() -> Step:
    """The second half of a block of DiT-XL, whose norm is shifted, scaled and gated for each image."""

    def block(x: torch.Tensor, modulation: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
        shift, scale, gate = modulation.chunk(3, -1)
        hidden = linear(layer_norm(x, x.shape[-1:]) * (1 + scale) + shift, *weights[:2])
        return x + gate * linear(gelu(hidden, approximate="tanh"), *weights[2:])

    batch, width = size(32, 2), size(1152, 64)
    up = normal(4 * width, width, scale=0.02), normal(4 * width, scale=0.02)
    down = normal(width, 4 * width, scale=0.02), normal(width, scale=0.02)
    return training(compiled(block), normal(batch, 256, width), normal(batch, 1, 3 * width, scale=0.5), *up, *down)


@workload("inductor.sampler_decode", "inductor", cost=30)
def sampler() -> Step:
    """From logits to the probabilities to draw from: a repetition penalty, a temperature and min-p."""

    def probabilities(logits: torch.Tensor, seen: torch.Tensor, temperatures: torch.Tensor) -> torch.Tensor:
        scores = logits.float()
        scores = torch.where(seen, torch.where(scores > 0, scores / 1.1, scores * 1.1), scores)
        every = (scores / temperatures).softmax(-1)
        kept = torch.where(every >= 0.02 * every.amax(-1, keepdim=True), every, 0)
        return kept / kept.sum(-1, keepdim=True)

    requests, vocabulary, function = size(32, 2), 151936, compiled(probabilities)
    logits, seen = normal(requests, vocabulary, scale=2), integers(0, 100, requests, vocabulary) == 0
    temperatures = uniform(0.6, 1.2, requests, 1)
    return lambda: function(logits, seen, temperatures)
