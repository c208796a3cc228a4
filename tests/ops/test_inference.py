"""Linear layers with quantised weights, attention over a cache, and the work on single tokens."""

import math

import numpy as np
import pytest
from launcher import BF16, Strided, assert_close, cdiv, launch, on_devices

rng = np.random.default_rng(0)
ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / 2**0.5)),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
}


@pytest.fixture(autouse=True)
def same_numbers():
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state


def quantised(tritonc, device, source, bits):
    """The arguments w and scales, and the weights that they stand for."""
    rows, K = source.shape
    groups = cdiv(K, 128)
    w = np.zeros((rows, groups, 16), np.int32) if bits == 4 else np.zeros((rows, K), np.int8 if bits == 8 else BF16)
    scales = None if bits == 16 else np.zeros((rows, groups if bits == 4 else 1), np.float16)
    launch(tritonc, device, "linear", "quantise", rows, source=source, w=w, scales=scales, K=K, first_row=0, row_step=1)
    if bits == 4:
        fields = (w[:, :, None, :] >> 4 * np.arange(8)[:, None] & 15) - 8.0
        return {"w": w, "scales": scales}, (fields * scales[..., None, None]).reshape(rows, -1)[:, :K]
    return {"w": w, "scales": scales}, w.astype(float) * (1 if scales is None else scales)


@pytest.mark.parametrize("device, bits, error", on_devices((4, 0.11), (8, 0.01), (16, 0.002)), indirect=["device"])
def test_quantise(tritonc, device, bits, error):
    source = rng.normal(0, 0.1, (3, 700)).astype(np.float32)
    source[1] = 0
    arguments, weights = quantised(tritonc, device, source, bits)
    if bits < 16:
        launch(
            tritonc,
            device,
            "linear",
            "dequantise",
            (3, 2),
            out=(out := np.ones_like(source)),
            K=700,
            BK=512,
            **arguments,
        )
        np.testing.assert_array_equal(out, weights)
    assert not weights[1].any() and np.linalg.norm(weights - source) < error * np.linalg.norm(source)


def layer(tritonc, bits, M, N, K, activation, extras):
    """The arguments that gemv and linear share, and the layer as a function."""
    rows = N * (1 + ("gated" in extras))
    arguments, weights = quantised(tritonc, "cpu", rng.normal(0, K**-0.5, (rows, K)).astype(np.float32), bits)
    bias = rng.normal(0, 1, rows).astype(BF16) if "bias" in extras else None
    residual = rng.normal(0, 1, (M, N)).astype(np.float32) if "residual" in extras else None

    def reference(x):
        y, activate = x @ weights.T + (0 if bias is None else bias.astype(float)), ACTIVATIONS[activation]
        y = activate(y[:, ::2]) * y[:, 1::2] if "gated" in extras else activate(y)
        return y + (0 if residual is None else residual)

    arguments |= {"bias": bias, "residual": residual, "y": np.ones((M, N), np.float32), "N": N, "K": K}
    return arguments | {"ACTIVATION": activation, "GATED": "gated" in extras}, rows, reference


@pytest.mark.parametrize(
    "device, bits, N, K, tile, activation, extras",
    on_devices(
        (4, 21, 1300, (8, 1024), "silu", "ROUND_X EARLY norm gated bias"),
        (8, 21, 1100, (4, 512), None, "ROUND_X EARLY norm residual"),
        (4, 21, 1300, (8, 1024), "silu", "packed norm gated bias"),
        (8, 19, 528, (8, 256), "gelu", "norm bias residual"),
        (16, 9, 300, (4, 128), "relu", "EARLY gated residual"),
        (8, 11, 1100, (4, 512), None, "packed norm"),
        (8, 16, 132, (8, 128), "silu", "packed gated"),
        (4, 40, 576, (16, 128), None, "packed EARLY residual"),
        (16, 11, 300, (8, 32), None, "norm residual"),
        (4, 5, 100, (2, 256), None, "ROUND_X"),
        (16, 1, 7, (2, 512), "gelu_tanh", "norm"),
        simulated=5,
    ),
    indirect=["device"],
)
def test_gemv(tritonc, device, bits, N, K, tile, activation, extras):
    arguments, rows, reference = layer(tritonc, bits, 1, N, K, activation, extras)
    x = rng.normal(0, 2, (1, K)).astype(np.float32)
    norm = rng.normal(1, 0.2, K).astype(BF16) if "norm" in extras else None
    want = reference(x if norm is None else x / np.sqrt(np.mean(x * x) + 0.1) * norm.astype(float))
    rounded, packed = "packed" in extras or "ROUND_X" in extras, None
    if "packed" in extras:
        packed = np.zeros((4, cdiv(K, 128) * 16) if bits == 4 else (2, K // 4), np.int32)
        more = {"x": x, "norm": norm, "packed": packed, "K": K, "eps": 0.1, "BITS": bits}
        launch(tritonc, device, "linear", "pack_input", cdiv(K, 1024), **more)
    arguments |= {"x": x, "norm": norm, "packed": packed, "eps": 0.1, "BN": tile[0], "BK": tile[1]}
    arguments |= {name: name in extras for name in ("ROUND_X", "EARLY")}
    launch(tritonc, device, "linear", "gemv", cdiv(rows, tile[0]), **arguments)
    # An input in int8 is off by up to 1/254 of the largest with its scale, and a gated output has two such errors.
    assert_close(arguments["y"], want, BF16 if rounded else np.float32, 3 if rounded else 1)


@pytest.mark.parametrize(
    "device, bits, sizes, tile, activation, extras",
    on_devices(
        (4, (70, 40, 200), (64, 64, 128), "silu", "gated bias"),
        (8, (20, 70, 144), (16, 64, 64), None, "residual"),
        (16, (65, 33, 70), (64, 32, 32), "gelu", "TURN gated residual"),
        (4, (17, 70, 300), (16, 64, 128), "relu", "ROUND_X bias"),
        (8, (33, 20, 130), (32, 32, 128), None, "ROUND_X TURN"),
        (4, (5, 24, 128), (16, 32, 128), "silu", "ROUND_X TURN gated"),
        simulated=4,
    ),
    indirect=["device"],
)
def test_linear(tritonc, device, bits, sizes, tile, activation, extras):
    (M, N, K), (BM, BN, BK) = sizes, tile
    arguments, rows, reference = layer(tritonc, bits, M, N, K, activation, extras)
    x = Strided(rng.normal(0, 1, (M, K)), BF16, gap=8)
    arguments |= {name: name in extras for name in ("TURN", "ROUND_X")} | x.strides("x", "row")
    grid = cdiv(M, BM) * cdiv(rows, BN)
    launch(tritonc, device, "linear", "linear", grid, x=x, M=M, y_row=N, BM=BM, BN=BN, BK=BK, **arguments)
    rounded = bits == 4 or "ROUND_X" in extras
    assert_close(arguments["y"], reference(x.values), BF16 if rounded else np.float32, 3 if "ROUND_X" in extras else 1)


class Cache:
    """Two sequences that are about to get new tokens, of 4 heads in groups of 2."""

    def __init__(self, D, length, page, turned):
        self.D, self.length, self.starts = D, length, np.array([70, 0], np.int32)
        table = rng.permutation(2 * 128 // page).reshape(2, -1).astype(np.int32) if page else None
        keys, values = rng.normal(0, 1, (2, 2 * 128 // (page or 128), 2, page or 128, D)).astype(BF16)
        angles = rng.uniform(0, 6, (128, D // 2))
        cos, sin = (f(angles).astype(np.float32) if turned else None for f in (np.cos, np.sin))
        new = {name: rng.normal(0, 1, (2, length, 4 * D)).astype(np.float32) for name in "qkv"}
        self.new = new | {"cos": cos, "sin": sin, "x_batch": length * 4 * D}
        self.arguments = {"keys": keys, "values": values, "table": table, "starts": self.starts, "heads": 4, "group": 2}
        self.arguments |= {"table_row": 128 // (page or 128), "cache_page": keys[0].size, "cache_head": keys[0, 0].size}
        self.arguments |= {"cache_token": D, "D": D, "PAGE": page or 16}
        self.want = self.in_order()
        self.q = self.turned("q")
        for cache, added in zip(self.want, (self.turned("k"), new["v"].reshape(self.q.shape)), strict=True):
            for b, start in enumerate(self.starts):
                cache[b, :, start : start + length] = added[b, :, :2].swapaxes(0, 1).astype(BF16)

    def turned(self, name):
        x = self.new[name].reshape(2, self.length, 4, self.D)
        if self.new["cos"] is None:
            return x
        cos, sin = (self.new[f][self.starts[:, None] + np.arange(self.length), None] for f in ("cos", "sin"))
        first, second = np.split(x, 2, -1)
        return np.concatenate([first * cos - second * sin, second * cos + first * sin], -1)

    def in_order(self):
        """The keys and the values, as [batches, heads, tokens, D]."""
        table = self.arguments["table"]
        caches = [self.arguments[name].astype(float) for name in ("keys", "values")]
        return [c if table is None else c[table].swapaxes(1, 2).reshape(2, 2, 128, self.D) for c in caches]

    def check(self, out, dtype, roundings):
        for got, want in zip(self.in_order(), self.want, strict=True):
            assert_close(got, want, BF16)
        keys, values = (cache.repeat(2, 1) for cache in self.in_order())
        seen = np.arange(128) <= (self.starts[:, None] + np.arange(self.length))[:, :, None, None]
        weights = np.exp(np.einsum("bmhd,bhnd->bmhn", self.q, keys) * 0.2) * seen
        want = np.einsum("bmhn,bhnd->bmhd", weights / weights.sum(-1, keepdims=True), values)
        assert_close(out, want, dtype, roundings)


@pytest.mark.parametrize(
    "device, D, page, turned", on_devices((64, 16, True), (24, None, False), simulated=2), indirect=["device"]
)
def test_append_and_attend(tritonc, device, D, page, turned):
    cache = Cache(D, 19, page, turned)
    q, out = np.zeros((2, *cache.q.shape), BF16)
    launch(
        tritonc, device, "kv_cache", "append_kv", (19, 2, 2), turned_q=q, x_token=4 * D, **cache.new, **cache.arguments
    )
    more = {"q": q, "out": out, "length": 19, "scale": 0.2, "BM": 16}
    for BN in (32, 16) if page else (32,):  # blocks that span pages, and that lie in one
        out[:] = 0
        launch(tritonc, device, "kv_cache", "paged_attention", (2, 4, 2), BN=BN, **more, **cache.arguments)
        cache.check(out, BF16, 2)


@pytest.mark.parametrize(
    "device, D, page, turned, splits",
    on_devices((64, 16, True, 3), (24, None, True, 1), (32, 32, False, 20), simulated=2),
    indirect=["device"],
)
def test_decode_attention(tritonc, device, D, page, turned, splits):
    cache = Cache(D, 1, page, turned)
    out, lse = np.ones((2, 1, 4, splits * D), np.float32), np.ones((8, splits), np.float32) if splits > 1 else None
    more = {"out": out, "lse": lse, "splits": splits, "scale": 0.2, "BN": 16, "EARLY": turned}
    launch(tritonc, device, "kv_cache", "decode_attention", (splits, 4, 2), **more, **cache.new, **cache.arguments)
    if splits > 1:
        parts, out = out, np.ones(cache.q.shape, np.float32)
        launch(tritonc, device, "kv_cache", "merge_attention", 8, parts=parts, lse=lse, out=out, splits=splits, D=D)
    cache.check(out, np.float32, 1)


def test_embedding(tritonc, device):
    table, y = Strided(rng.normal(0, 1, (5, 1100)), BF16, gap=3), Strided(np.ones((4, 1100)), np.float32, gap=1)
    sizes = {"entries": 5, "cols": 1100} | table.strides("table", "row") | y.strides("y", "row")
    launch(tritonc, device, "tokens", "embedding", (4, 2), ids=np.array([4, 0, 5, -1]), table=table, y=y, **sizes)
    np.testing.assert_array_equal(y.values[:2], table.values[[4, 0]])
    assert np.isnan(y.values[2:]).all()


def test_swiglu(tritonc, device):
    arrays = {name: Strided(rng.normal(0, 3, (2, 1100)), BF16, gap=i) for i, name in enumerate(["gate", "value", "y"])}
    strides = {f"{name}_row": array.buffer.shape[1] for name, array in arrays.items()}
    launch(tritonc, device, "tokens", "swiglu", (2, 2), cols=1100, **arrays, **strides)
    assert_close(arrays["y"], ACTIVATIONS["silu"](arrays["gate"].values) * arrays["value"].values, BF16)


def draw(tritonc, device, logits, count, **options):
    """From each row of the logits, or `count` times from one."""
    arguments = {"steps": None, "temperature": 1.0, "top_k": 0, "top_p": 1.0, "seed": 5, "BLOCK": 128} | options
    arguments |= {"logits": logits.astype(np.float32), "tokens": np.zeros(count, np.int32), "classes": logits.shape[-1]}
    launch(tritonc, device, "tokens", "sample", count, logits_row=logits.shape[-1] * (logits.ndim - 1), **arguments)
    return arguments["tokens"]


@pytest.mark.parametrize("options", [{"temperature": 0.0}, {"top_k": 2}, {"top_p": 0.0}])
def test_sampling_the_greatest(tritonc, device, options):
    logits = rng.normal(0, 1, (5, 300))
    logits[0, [290, 7]], logits[1, 200], logits[1, ::3], logits[2, 299] = 99, 99, np.nan, np.inf
    logits[3:], logits[3, 130] = -np.inf, -1e30
    first, *others = draw(tritonc, device, logits, 5, **options)
    assert first in ([7] if "temperature" in options else [7, 290]) and others == [200, 299, 130, 0]


@pytest.mark.parametrize(
    "device, temperature, top_k, top_p",
    [(d, *case) for d in ("cpu", "cuda") for case in [(1.0, 0, 1.0), (0.5, 0, 0.7), (2.0, 9, 1.0), (3.0, 40, 0.3)]],
    indirect=["device"],
)
def test_sampling_follows_the_distribution(tritonc, device, temperature, top_k, top_p):
    logits, count = rng.permutation(np.linspace(0, 20, 300)), 20000
    order = np.argsort(-logits)[: top_k or None]
    weights = np.exp(logits[order] / temperature)
    kept = np.cumsum(weights) - weights < top_p * weights.sum()
    want = np.bincount(order[kept], weights[kept] / weights[kept].sum() * count, 300)
    got = np.bincount(
        draw(tritonc, device, logits, count, temperature=temperature, top_k=top_k, top_p=top_p), None, 300
    )
    assert not got[want == 0].any() and (np.abs(got - want) < 5 * np.sqrt(want) + 3).all()


@pytest.mark.parametrize(
    ("options", "kept"), [({"top_k": 6}, 6), ({"top_k": 200}, 200), ({"top_k": 9, "top_p": 0.5}, 5)]
)
def test_sampling_where_the_greatest_share_a_place_in_their_blocks(tritonc, options, kept):
    logits = rng.normal(0, 1e-3, (10, 128))
    logits[:, 3] += 0.01
    drawn = draw(tritonc, "cpu", logits.ravel(), 5000, **options)
    assert set(drawn) == set(np.argsort(-logits.ravel())[:kept])


def test_a_draw_follows_from_the_seed_and_the_step(tritonc):
    steps = np.array([0] * 8 + [1] * 8, np.int32)
    plain, stepped, other = (draw(tritonc, "cpu", np.zeros(1000), 16, **o) for o in ({}, {"steps": steps}, {"seed": 6}))
    assert (plain[:8] == stepped[:8]).all() and (plain[8:] != stepped[8:]).any() and (plain != other).any()
