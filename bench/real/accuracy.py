"""Compares with fp64 the two workloads on which the compilers differ by about 1e-2.

python accuracy.py LIBS
"""

import sys
from collections.abc import Callable

import torch
import tritonc
from workloads import sglang
from workloads.common import DEVICE, normal, size
from workloads.loaders import load_gems, load_sglang

Case = tuple[Callable[[], torch.Tensor], torch.Tensor]


def group_norm() -> Case:
    """With 32 channels in a group. With the workload's 40, the library's programs overwrite each other's rows."""
    batch, channels, pixels = size(16, 1), 1024, 256
    x, weight, bias = normal(batch, channels, pixels), normal(channels), normal(channels)
    norm = load_gems("ops.groupnorm").group_norm
    want = torch.nn.functional.group_norm(x.double(), 32, weight.double(), bias.double())
    return lambda: norm(x, weight, bias, batch, channels, pixels, 32)[0], want


def decode_attention() -> Case:
    requests, heads, splits, scale = 2, 32, 8, 128**-0.5
    keys, values, first, slots = sglang._pool(requests, size(4096, 128), heads)
    q, out = normal(2, requests, heads, 128)
    parts = torch.zeros(requests, heads, splits, 128), torch.zeros(requests, heads, splits)
    counts = torch.full((requests,), splits, dtype=torch.int32)
    attend = load_sglang(f"{sglang.KERNELS}.decode_attention").decode_attention_fwd

    def step() -> torch.Tensor:
        attend(q, keys, values, out, first, slots, *parts, counts, splits, scale)
        return out

    def exact(request: int) -> torch.Tensor:
        own = slots[int(first[request]) : int(first[request + 1])]
        scores = torch.einsum("hd,nhd->hn", q[request].double(), keys[own].double()) * scale
        return torch.einsum("hn,nhd->hd", scores.softmax(1), values[own].double())

    return step, torch.stack([exact(request) for request in range(requests)])


def main() -> None:
    sys.path.append(sys.argv[1])
    for make in (group_norm, decode_attention):
        for side, switch in (("Triton", tritonc.uninstall), ("tritonc", tritonc.install)):
            switch()
            torch.manual_seed(0)
            with torch.device(DEVICE):
                step, want = make()
                error = (step().double() - want).norm() / want.norm()
            print(f"{make.__name__:18}{side:9}{float(error):.2e} of the norm")


if __name__ == "__main__":
    main()
