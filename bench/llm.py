"""Time examples/07-llm at batch 1 with random weights, beside the speed of memory and a peer.

On a GPU the speed of memory is that of torch.add, and the peer is torch.compile under a CUDA graph, in bf16. On a CPU
it is that of a kernel that only reads, and the peer is llama.cpp at F16, Q8_0 and Q4_0, with as many threads; that
needs the packages llama-cpp-python and gguf.
"""

import argparse
import ctypes
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cpu_decode
import numpy as np

ROOT = Path(__file__).parent.parent
THREADS = int(os.environ.get("TRITONC_THREADS", len(os.sched_getaffinity(0))))
PASSES = 16


class Shape(NamedTuple):
    dim: int
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    vocabulary: int


SHAPES = {
    "135M": Shape(576, 1536, 30, 9, 3, 49152),
    "1B": Shape(2048, 8192, 16, 32, 8, 128256),
    "8B": Shape(4096, 14336, 32, 32, 8, 128256),
}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_of(turn: Callable[[], list[float]], turns: int) -> list[float]:
    return [max(figures) for figures in zip(*(turn() for _ in range(turns)), strict=True)]


def ours(options: argparse.Namespace, shape: Shape, bits: int) -> list[float]:
    """Tokens a second in prefill and in decoding, and GB/s of weights."""
    command = [options.program, "--shape", ",".join(map(str, shape)), "--device", options.device, "--bits", bits]
    command += ["--random-prompt", options.prompt, "--steps", options.steps + 1]
    report = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stderr
    return [float(figure) for figure in re.findall(r"([\d.]+) (?:tokens|GB)/s", report)]


def cpu_bandwidth(options: argparse.Namespace) -> Callable[[], list[float]]:
    """What it gives measures GB/s: of the fastest pass, and of all."""
    words, sums = np.ones(max(1 << 27, THREADS << 25), np.int32), np.zeros(1 << 20, np.int32)
    read = cpu_decode.build(options.tritonc, "stream", ("i32",) * 3, (1, 4096))
    launch = partial(read, None, words.size // 4096, 1, 1, words.ctypes, None, None, sums.ctypes, 0, 0)

    def measure() -> list[float]:
        times = [seconds(launch) for _ in range(PASSES)]
        return [words.nbytes / each / 1e9 for each in (min(times), sum(times) / PASSES)]

    return measure


def write_gguf(path: str, shape: Shape, bits: int) -> None:
    import gguf

    kind = gguf.GGMLQuantizationType[{16: "F16", 8: "Q8_0", 4: "Q4_0"}[bits]]
    writer, kv = gguf.GGUFWriter(path, "llama"), shape.dim // shape.heads * shape.kv_heads
    writer.add_context_length(4096)
    writer.add_embedding_length(shape.dim)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_block_count(shape.layers)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_tokenizer_model("none")
    made: dict[tuple[int, int], Any] = {}

    def add(name: str, rows: int, columns: int) -> None:
        if (rows, columns) not in made:
            some = np.random.default_rng(0).uniform(-1, 1, (64, columns)).astype(np.float32) / columns**0.5
            made[rows, columns] = np.tile(gguf.quantize(some, kind), (rows // 64, 1))
        writer.add_tensor(f"{name}.weight", made[rows, columns], raw_dtype=kind)

    add("token_embd", shape.vocabulary, shape.dim)
    writer.add_tensor("output_norm.weight", np.ones(shape.dim, np.float32))
    for i in range(shape.layers):
        for name in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"blk.{i}.{name}.weight", np.ones(shape.dim, np.float32))
        rows = {"attn_q": shape.dim, "attn_k": kv, "attn_v": kv, "attn_output": shape.dim}
        for name, count in (rows | {"ffn_gate": shape.hidden, "ffn_up": shape.hidden}).items():
            add(f"blk.{i}.{name}", count, shape.dim)
        add(f"blk.{i}.ffn_down", shape.dim, shape.hidden)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_cpp_speeds(options: argparse.Namespace, shape: Shape, bits: int) -> list[float]:
    import llama_cpp as peer

    peer.llama_backend_init()
    with tempfile.NamedTemporaryFile(suffix=".gguf") as file:
        write_gguf(file.name, shape, bits)
        model = peer.llama_model_load_from_file(file.name.encode(), peer.llama_model_default_params())
    settings = peer.llama_context_default_params()
    settings.n_threads = settings.n_threads_batch = THREADS
    settings.n_ctx = options.prompt + options.steps
    context = peer.llama_init_from_model(model, settings)
    tokens = (ctypes.c_int32 * options.prompt)(*range(options.prompt))

    def read(count: int, times: int = 1) -> None:
        for _ in range(times):
            assert peer.llama_decode(context, peer.llama_batch_get_one(tokens, count)) == 0

    def turn() -> list[float]:
        peer.llama_memory_clear(peer.llama_get_memory(context), False)
        prefill = options.prompt / seconds(lambda: read(options.prompt))
        return [prefill, options.steps / seconds(lambda: read(1, options.steps))]

    read(options.prompt)
    read(1)
    speeds = best_of(turn, options.turns)
    peer.llama_free(context)
    peer.llama_model_free(model)
    return speeds


def gpu_seconds(work: Callable[[], object], times: int) -> float:
    import torch

    def repeat() -> None:
        for _ in range(times):
            work()
        torch.cuda.synchronize()

    return min(seconds(repeat) for _ in range(2)) / times


def gpu_bandwidth() -> list[float]:
    import torch

    x, y, out = torch.rand(3, 1 << 28, device="cuda")
    return [3 * x.nbytes / gpu_seconds(lambda: torch.add(x, y, out=out), 10) / 1e9] * 2


def torch_step(options: argparse.Namespace, shape: Shape, device: str = "cuda") -> Callable[[], None]:
    """Decodes one token. The layer is compiled once, and serves all."""
    import torch
    from torch.nn import functional

    size, context = shape.dim // shape.heads, options.prompt + options.steps
    heads = [shape.heads, shape.kv_heads, shape.kv_heads]

    def random(*sizes: int) -> Any:
        return torch.randn(sizes, device=device, dtype=torch.bfloat16).mul_(sizes[-1] ** -0.5)

    def layer(
        x: Any, position: Any, norms: Any, qkv: Any, out: Any, gated: Any, down: Any, keys: Any, values: Any
    ) -> Any:
        q, k, v = (functional.rms_norm(x, x.shape[1:], norms[0]) @ qkv.T).view(1, -1, 1, size).split(heads, 1)
        q, k = (t * cos[position] + t.roll(size // 2, -1) * sin[position] for t in (q, k))
        keys[:, :, position], values[:, :, position] = k, v
        seen = (torch.arange(context, device=device) <= position).view(1, 1, 1, -1)
        x = x + functional.scaled_dot_product_attention(q, keys, values, seen, enable_gqa=True).view(1, -1) @ out.T
        gate, value = (functional.rms_norm(x, x.shape[1:], norms[1]) @ gated.T).chunk(2, 1)
        return x + (functional.silu(gate) * value) @ down.T

    sizes: list[tuple[int, ...]] = [(rows, shape.dim) for rows in (2, sum(heads) * size, shape.dim, 2 * shape.hidden)]
    sizes += [(shape.dim, shape.hidden), *[(1, shape.kv_heads, context, size)] * 2]
    layers = [[random(*each) for each in sizes] for _ in range(shape.layers)]
    table, cos, sin = random(shape.vocabulary, shape.dim), random(context, size), random(context, size)
    token, position = torch.tensor([0], device=device), torch.tensor([options.prompt], device=device)
    compiled = torch.compile(layer, fullgraph=True, dynamic=False)

    def step() -> None:
        x = table[token]
        for weights in layers:
            x = compiled(x, position, *weights)
        token.copy_((functional.rms_norm(x, x.shape[1:]) @ table.T).argmax(1))

    step()
    return step


def graph_speed(step: Callable[[], None], steps: int) -> float:
    import torch

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return 1 / gpu_seconds(graph.replay, steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="+", choices=SHAPES)
    parser.add_argument("--program", default=str(ROOT / "examples" / "07-llm" / "llm"), help="the built example")
    parser.add_argument("--tritonc", default=str(ROOT / "build" / "tritonc"))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--bits", type=int, nargs="+", default=[16, 8, 4])
    parser.add_argument("--prompt", type=int, default=128)
    parser.add_argument("--steps", type=int, default=64)
    parser.add_argument("--alone", action="store_true", help="leave out the peer")
    parser.add_argument("--turns", type=int, default=1, help="each figure is the best of so many")
    options = parser.parse_args()
    bandwidth = cpu_bandwidth(options) if options.device == "cpu" else gpu_bandwidth

    def turn(shape: Shape, bits: int) -> list[float]:
        """What memory gives changes with the machine's other work, so it is measured anew each time."""
        return [*ours(options, shape, bits), *bandwidth()]

    print("In tokens a second, but for memory in GB/s:")
    print("shape bits   prefill    decode  of memory    memory  its mean   peer's prefill    decode")
    for name in options.shapes:
        for bits in options.bits:
            prefill, decode, weights, memory, mean = best_of(partial(turn, SHAPES[name], bits), options.turns)
            row = f"{name:5}{bits:5}{prefill:10.1f}{decode:10.1f}{weights / memory:11.0%}{memory:10.1f}{mean:10.1f}"
            if options.device == "cpu" and not options.alone:
                row += "{:17.1f}{:10.1f}".format(*llama_cpp_speeds(options, SHAPES[name], bits))
            elif bits == 16 and not options.alone:
                row += f"{graph_speed(torch_step(options, SHAPES[name]), options.steps):27.1f}"
            print(row, flush=True)


if __name__ == "__main__":
    main()
