"""Each instruction against numpy, or against its definition in Python's integers, on edge values and random ones."""

import ml_dtypes
import numpy as np
import pytest
from ptx_runner import Map, kernel, run

COUNT = 1024
TYPES = {
    **{f"{letter}{bits}": np.dtype(f"{kind}{bits // 8}") for letter, kind in ("uu", "si") for bits in (8, 16, 32, 64)},
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def samples(name, position):
    """The first two operands go through every pair of edge values."""
    rng, dtype = np.random.default_rng(position), TYPES[name]
    values = np.frombuffer(rng.bytes(COUNT * dtype.itemsize), dtype).copy()
    if name[0] in "us":
        edges = np.array([0, 1, 2, 7, 15, 31, 32, 33, 63, 64, np.iinfo(dtype).max], dtype)
        edges = np.concatenate([edges, ~edges[[0, 1, 3, -1]]])
        values[-256:] = rng.integers(0, 40, 256)
    else:
        info = ml_dtypes.finfo(dtype)
        edges = [0, -0.0, 1, -1, 0.5, 1.5, 2.5, -2.5, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal, 65520]
        edges = np.array(edges, np.float64).astype(dtype)
        values[-512:] = (rng.standard_normal(512) * 4).astype(dtype)
    pairs = np.meshgrid(edges, edges)[position % 2].ravel()
    values[: len(pairs)] = pairs
    return values


def apply(text, result, *operands):
    """Runs `text`, in which D is the result and A, B, C and E are operands, on each element of the arrays."""
    names = "abce"[: len(operands)]
    body = ["mad.lo.u32 %r0, %block, 256, %thread;"]
    for name, size in zip(names + "d", [x.itemsize for x in operands] + [TYPES[result].itemsize], strict=True):
        body += [f".reg .b{max(16, 8 * size)} {name.upper()};", f"mad.wide.u32 %{name}, %r0, {size}, %{name};"]
        body += [f"ld.global.b{8 * size} {name.upper()}, [%{name}];"]
    body += [f"{text};", f"st.global.b{8 * TYPES[result].itemsize} [%d], D;"]
    arrays = dict(zip(names, operands, strict=True)) | {"d": np.zeros(COUNT, TYPES[result])}
    return run(kernel("\n".join(body), *arrays), arrays, grid=COUNT // 256, threads=256)["d"]


def clamp(x, low, high):
    return max(low, min(x, high))


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def permuted(a, b, c):
    picked = [((b << 32 | a) >> 8 * (c >> 4 * i & 7) & 255, c >> 4 * i & 8) for i in range(4)]
    return sum((255 * (byte >> 7) if signs else byte) << 8 * i for i, (byte, signs) in enumerate(picked))


def field(a, position, length, signed):
    bits = [a >> (position + i if i < length else max(position + length - 1, 0)) & 1 for i in range(32)]
    return sum(bit << i for i, bit in enumerate(bits) if i < length or (signed and length))


INTEGER = [
    ("add.s16 D, A, B", "s16", "s16 s16", lambda a, b: a + b),
    ("sub.sat.s32 D, A, B", "s32", "s32 s32", lambda a, b: clamp(a - b, -(2**31), 2**31 - 1)),
    ("mul.hi.s32 D, A, B", "s32", "s32 s32", lambda a, b: a * b >> 32),
    ("mul.hi.u64 D, A, B", "u64", "u64 u64", lambda a, b: a * b >> 64),
    ("mul.hi.s64 D, A, B", "s64", "s64 s64", lambda a, b: a * b >> 64),
    ("mul.wide.s16 D, A, B", "s32", "s16 s16", lambda a, b: a * b),
    ("mad.wide.s32 D, A, B, C", "s64", "s32 s32 s64", lambda a, b, c: a * b + c),
    ("div.s64 D, A, B", "s64", "s64 s64", lambda a, b: quotient(a, b) if b else -1),
    ("rem.s32 D, A, B", "s32", "s32 s32", lambda a, b: a - b * quotient(a, b) if b else -1),
    ("div.u16 D, A, B", "u16", "u16 u16", lambda a, b: a // b if b else -1),
    ("abs.s16 D, A", "s16", "s16", abs),
    ("min.u32 D, A, B", "u32", "u32 u32", min),
    ("max.relu.s32 D, A, B", "s32", "s32 s32", lambda a, b: max(a, b, 0)),
    ("add.s16x2 D, A, B", "u32", "u32 u32", lambda a, b: (a + b) % 65536 | (a >> 16) + (b >> 16) << 16),
    ("shl.b16 D, A, B", "u16", "u16 u32", lambda a, b: a << min(b, 16)),
    ("shr.s16 D, A, B", "s16", "s16 u32", lambda a, b: a >> min(b, 16)),
    ("shr.u64 D, A, B", "u64", "u64 u32", lambda a, b: a >> min(b, 64)),
    ("shf.l.wrap.b32 D, A, B, C", "u32", "u32 u32 u32", lambda a, b, c: (b << 32 | a) << c % 32 >> 32),
    ("shf.r.clamp.b32 D, A, B, C", "u32", "u32 u32 u32", lambda a, b, c: (b << 32 | a) >> min(c, 32)),
    ("lop3.b32 D, A, B, C, 0xEA", "u32", "u32 u32 u32", lambda a, b, c: a & b | c),
    ("popc.b64 D, A", "u32", "u64", int.bit_count),
    ("clz.b32 D, A", "u32", "u32", lambda a: 32 - a.bit_length()),
    ("bfind.s32 D, A", "s32", "s32", lambda a: (~a if a < 0 else a).bit_length() - 1),
    ("brev.b32 D, A", "u32", "u32", lambda a: int(f"{a:032b}"[::-1], 2)),
    ("bfe.u32 D, A, B, C", "u32", "u32 u32 u32", lambda a, b, c: field(a, b & 255, c & 255, False)),
    ("bfe.s32 D, A, B, C", "s32", "s32 u32 u32", lambda a, b, c: field(a, b & 255, c & 255, True)),
    ("bfi.b32 D, A, B, 12, 8", "u32", "u32 u32", lambda a, b: b & ~0xFF000 | (a & 255) << 12),
    ("prmt.b32 D, A, B, C", "u32", "u32 u32 u32", permuted),
    ("prmt.b32.f4e D, A, B, C", "u32", "u32 u32 u32", lambda a, b, c: (b << 32 | a) >> 8 * (c & 3)),
    ("add.cc.u32 %r1, A, B; addc.u32 D, C, 0", "u32", "u32 u32 u32", lambda a, b, c: c + (a + b >> 32)),
    ("sub.cc.u64 %rd1, A, B; subc.u64 D, C, 0", "u64", "u64 u64 u64", lambda a, b, c: c - (a < b)),
    ("mad.lo.cc.u32 %r1, A, B, C; madc.hi.u32 D, A, B, 0", "u32", "u32 u32 u32", lambda a, b, c: a * b + c >> 32),
    ("setp.lt.s16 %p0, A, B; selp.u32 D, 1, 0, %p0", "u32", "s16 s16", lambda a, b: a < b),
    ("setp.hs.u64 %p0|%p1, A, B; selp.u32 D, 1, 0, %p1", "u32", "u64 u64", lambda a, b: a < b),
    ("setp.eq.s32 %p0, A, 0; set.gt.or.u32.s32 D, A, B, !%p0", "s32", "s32 s32", lambda a, b: -(a > b or a != 0)),
    ("cvt.s64.s8 D, A", "s64", "s8", int),
    ("cvt.s8.s32 D, A", "s32", "s32", lambda a: (a + 128) % 256 - 128),
    ("cvt.sat.u16.s64 D, A", "u16", "s64", lambda a: clamp(a, 0, 65535)),
    ("mov.b64 {%r1, %r2}, A; mov.b64 D, {%r2, %r1}", "u64", "u64", lambda a: a >> 32 | a << 32),
]


@pytest.mark.parametrize("text, result, types, model", INTEGER, ids=[row[0] for row in INTEGER])
def test_integer(text, result, types, model):
    operands = [samples(name, i) for i, name in enumerate(types.split())]
    want = [int(model(*values)) % 2**64 for values in zip(*(x.tolist() for x in operands), strict=True)]
    np.testing.assert_array_equal(apply(text, result, *operands), np.array(want, np.uint64).astype(TYPES[result]))


def directed(exact, name, toward):
    """Rounds by stepping back from the nearest value wherever that lies on the wrong side."""
    nearest = exact.astype(TYPES[name])
    wide = nearest.astype(np.longdouble)
    overshot = np.abs(wide) > np.abs(exact) if toward == 0 else wide < exact if toward > 0 else wide > exact
    return np.where(overshot, np.nextafter(nearest, TYPES[name].type(toward)), nearest)


def flushed(x):
    return np.where(np.abs(x) < 2.0**-126, x * 0, x)


def finite(x, name):
    most = float(ml_dtypes.finfo(TYPES[name]).max)
    return np.clip(x, -most, most).astype(np.float32).astype(TYPES[name])


FLOAT = [
    ("add.rn.f32 D, A, B", "f32", "f32 f32", np.add),
    ("sub.f16 D, A, B", "f16", "f16 f16", np.subtract),
    ("mul.rn.bf16 D, A, B", "bf16", "bf16 bf16", np.multiply),
    ("mul.rz.f32 D, A, B", "f32", "f32 f32", lambda a, b: directed(a * b, "f32", 0)),
    ("div.rp.f32 D, A, B", "f32", "f32 f32", lambda a, b: directed(a / b, "f32", np.inf)),
    ("mul.ftz.f32 D, A, B", "f32", "f32 f32", lambda a, b: flushed((flushed(a) * flushed(b)).astype(np.float32))),
    ("add.sat.f32 D, A, B", "f32", "f32 f32", lambda a, b: np.clip(np.nan_to_num(a + b), 0, 1) + 0.0),
    ("fma.rn.f32 D, A, B, C", "f32", "f32 f32 f32", lambda a, b, c: a * b + c),
    ("fma.rn.f16 D, A, B, C", "f16", "f16 f16 f16", lambda a, b, c: a * b + c),
    ("sub.rn.f32.bf16 D, A, B", "f32", "bf16 f32", np.subtract),
    ("fma.rn.f32.f16 D, A, B, C", "f32", "f16 f16 f32", lambda a, b, c: a * b + c),
    ("div.rn.f64 D, A, B", "f64", "f64 f64", lambda a, b: a.astype(np.float64) / b.astype(np.float64)),
    ("sqrt.rn.f32 D, A", "f32", "f32", np.sqrt),
    ("ex2.approx.f32 D, A", "f32", "f32", np.exp2),
    ("lg2.approx.f32 D, A", "f32", "f32", np.log2),
    ("neg.bf16 D, A", "bf16", "bf16", np.negative),
    ("copysign.f32 D, A, B", "f32", "f32 f32", lambda a, b: np.copysign(b, a)),
    ("max.f32 D, A, B", "f32", "f32 f32", lambda a, b: np.where((a == 0) & (b == 0), a + b, np.fmax(a, b))),
    ("min.NaN.f16 D, A, B", "f16", "f16 f16", lambda a, b: np.where((a == 0) & (b == 0), -(-a - b), np.minimum(a, b))),
    ("setp.neu.f32 %p0, A, B; selp.f32 D, 1.0, 0f00000000, %p0", "f32", "f32 f32", np.not_equal),
    ("set.le.f32.f64 D, A, B", "f32", "f64 f64", np.less_equal),
    ("testp.finite.f32 %p0, A; selp.u32 D, 1, 0, %p0", "u32", "f32", np.isfinite),
    ("mov.b32 %r1, {B, A}; mul.f16x2 %r1, %r1, %r1; mov.b32 {_, D}, %r1", "f16", "f16 f16", lambda a, _: a * a),
    ("cvt.rn.f16.f64 D, A", "f16", "f64", lambda a: a.astype(np.float64)),
    ("cvt.rz.f16.f32 D, A", "f16", "f32", lambda a: directed(a, "f16", 0)),
    ("cvt.rm.f32.f64 D, A", "f32", "f64", lambda a: directed(a, "f32", -np.inf)),
    ("cvt.rn.bf16x2.f32 %r1, A, B; mov.b32 {D, _}, %r1", "bf16", "f32 f32", lambda _, b: b),
    ("cvt.rn.satfinite.e4m3x2.f32 D, A, B", "e4m3", "f32 f32", lambda _, b: finite(b, "e4m3")),
    ("cvt.rn.satfinite.e5m2x2.f32 D, A, B; shr.b16 D, D, 8", "e5m2", "f32 f32", lambda a, _: finite(a, "e5m2")),
    ("cvt.rn.f16x2.e4m3x2 %r1, A; mov.b32 {D, _}, %r1", "f16", "e4m3", lambda a: a),
    ("cvt.rn.f32.u64 D, A", "f32", "u64", lambda a: a),
    ("cvt.rz.f32.s32 D, A", "f32", "s32", lambda a: directed(a, "f32", 0)),
    ("cvt.rn.f64.s64 D, A", "f64", "s64", lambda a: a),
    ("cvt.rni.f32.f32 D, A", "f32", "f32", np.rint),
    ("cvt.rmi.f64.f64 D, A", "f64", "f64", np.floor),
    ("cvt.rzi.s32.f32 D, A", "s32", "f32", lambda a: np.clip(np.nan_to_num(a), -(2**31), 2**31 - 1)),
    ("cvt.rpi.u16.f16 D, A", "u16", "f16", lambda a: np.clip(np.ceil(np.nan_to_num(a)), 0, 65535)),
]


def widened(x):
    return (x.astype(np.float32) if x.dtype.kind == "V" or x.itemsize == 1 else x).astype(np.longdouble)


@pytest.mark.parametrize("text, result, types, model", FLOAT, ids=[row[0] for row in FLOAT])
def test_float(text, result, types, model):
    operands = [samples(name, i) for i, name in enumerate(types.split())]
    want = model(*map(widened, operands))
    if result in ("f16", "bf16") and want.dtype == np.longdouble:
        want = want.astype(np.float64)  # numpy would round a long double to a half through a float
    got, want = widened(apply(text, result, *operands)), widened(want.astype(TYPES[result]))
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def test_tf32_rounds_ties_away_from_zero():
    bits = np.arange(COUNT, dtype=np.uint32) * 0x800 + 0xBF800000
    np.testing.assert_array_equal(apply("cvt.rna.tf32.f32 D, A", "u32", bits), bits + 0x1000 & 0xFFFFE000)


def test_bf16_fma_rounds_once():
    """17 * 17 lies halfway between two values, so the sign of a tiny addend decides."""
    a, c = np.full(COUNT, 17, TYPES["bf16"]), np.resize([1e-30, -1e-30], COUNT).astype(TYPES["bf16"])
    assert apply("fma.rn.bf16 D, A, A, B", "bf16", a, c)[:2].tolist() == [290, 288]


LANES = np.arange(32)
COLLECTIVE = [
    ("shfl.sync.bfly.b32 %r1, %thread, 5, 31, -1", LANES ^ 5),
    ("shfl.sync.up.b32 %r1, %thread, 3, 0, -1", np.where(LANES < 3, LANES, LANES - 3)),
    (
        "shfl.sync.down.b32 %r1|%p0, %thread, 3, 0x181f, -1; @!%p0 mov.u32 %r1, 99",
        np.where(LANES % 8 < 5, LANES + 3, 99),
    ),
    ("shfl.sync.idx.b32 %r1, %thread, 2, 0x1c1f, -1", LANES // 4 * 4 + 2),
    ("setp.lt.u32 %p0, %thread, 5; vote.sync.ballot.b32 %r1, %p0, -1", 31),
    ("redux.sync.add.u32 %r1, %thread, -1", 496),
    ("elect.sync _|%p0, -1; selp.u32 %r1, 1, 0, %p0", LANES == 0),
    ("setp.lt.u32 %p0, %thread, 5; bar.red.popc.u32 %r1, 0, %p0", 5),
    ("mov.u32 %r1, 0; again: add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, %thread; @%p0 bra again", np.maximum(LANES, 1)),
    (  # The lanes that left must come back before the shuffle, though their code lies after it.
        "mov.u32 %r1, 1; setp.eq.u32 %p0, %thread, 7; @%p0 bra aside; back: redux.sync.add.u32 %r1, %r1, -1; bra end;"
        "aside: mov.u32 %r1, 100; bra back; end: add.u32 %r1, %r1, 0",
        131,
    ),
    (
        "and.b32 %r2, %thread, 1; mov.u32 %r1, 5; table: .branchtargets even, odd; brx.idx %r2, table;"
        "even: mov.u32 %r1, 8; odd: add.u32 %r1, %r1, 1",
        np.where(LANES % 2, 6, 9),
    ),
    (
        ".local .align 4 .b8 frame[8]; cvta.local.u64 %rd1, frame; st.u32 [%rd1+4], %thread;"
        "ld.local.u32 %r1, [frame+4]",
        LANES,
    ),
    (  # a result takes the register of an addend that a later result needs
        "mov.b32 %r2, 0x3C003C00; mov.f32 %r3, 1.0; mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%r3, %r4, %r5, %r6}, {%r2, %r2, %r2, %r2}, {%r2, %r2}, {%r3, %r3, %r3, %r3}; cvt.rzi.u32.f32 %r1, %r6",
        np.full(32, 17),
    ),
]


@pytest.mark.parametrize("text, want", COLLECTIVE, ids=[row[0][:40] for row in COLLECTIVE])
def test_lanes(text, want):
    ptx = kernel(f"{text};\nmad.wide.u32 %out, %thread, 4, %out; st.global.u32 [%out], %r1;", "out")
    np.testing.assert_array_equal(run(ptx, {"out": np.zeros(32, np.uint32)})["out"], want)


@pytest.mark.parametrize(
    "text, dtype, want",
    [
        ("atom.global.inc.u32 %r1, [%x], 9", np.uint32, [96 % 10, 0]),
        ("neg.s32 %r1, %thread; red.relaxed.gpu.global.min.s32 [%x], %r1", np.int32, [-31, 0]),
        ("mov.b32 %r1, 0x40003C00; red.global.add.noftz.f16x2 [%x], %r1", np.float16, [96, 192]),
        (
            "mov.f32 %r1, 1.0; mov.f32 %r2, 0.5; atom.global.add.v2.f32 {%r3, %r4}, [%x], {%r1, %r2}",
            np.float32,
            [96, 48],
        ),
        ("atom.global.cas.b64 %rd1, [%x], 0, 7; atom.global.cas.b64 %rd1, [%x], 0, 9", np.uint64, [7, 0]),
    ],
)
def test_atomics(text, dtype, want):
    assert run(kernel(f"{text};", "x"), {"x": np.zeros(2, dtype)}, grid=3)["x"].tolist() == want


def test_a_range_leaves_its_stem_free():
    body = """{ .reg .b32 a; .reg .b16 a<2>;
        mov.b32 a, 0x10002; mov.b32 {a0, a1}, a; mov.b32 a, {a1, a0}; st.global.b32 [%out], a; }"""
    assert run(kernel(body, "out"), {"out": np.zeros(1, np.int32)})["out"][0] == 0x20001


def test_printf():
    text = ", ".join(map(str, b"%d %5.2f %llx%%\n\0"))
    header = f".extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);\n.global .b8 text[17] = {{{text}}};"
    body = """.local .align 8 .b8 values[24];
        neg.s32 %r1, %thread; st.local.u32 [values], %r1; st.local.f64 [values+8], 2.5; st.local.u64 [values+16], -1;
        { .param .b64 a; .param .b64 b; .param .b32 r;
          cvta.global.u64 %rd1, text; cvta.local.u64 %rd2, values; st.param.b64 [a], %rd1; st.param.b64 [b], %rd2;
          call.uni (r), vprintf, (a, b); }"""
    printed = run(kernel(body, header=header), {}, threads=2).facts["print"]
    assert printed == ["0  2.50 ffffffffffffffff%", "-1  2.50 ffffffffffffffff%"]


def load_box(coordinates, size, offset=0):
    return f"""setp.eq.u32 %p0, %thread, 0;
        @%p0 mbarrier.init.shared.b64 [%smem+{offset + size}], 1;
        fence.proxy.async; bar.sync 0;
        @%p0 cp.async.bulk.tensor.{len(coordinates)}d.shared::cluster.global.mbarrier::complete_tx::bytes
            [%smem+{offset}], [%map, {{{", ".join(map(str, coordinates))}}}], [%smem+{offset + size}];
        @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%smem+{offset + size}], {size};
        mbarrier.try_wait.parity.shared.b64 %p1, [%smem+{offset + size}], 0;"""


@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
def test_tma_swizzles_and_fills_with_zeros(swizzle):
    """The bytes land before they are announced, which is legal."""
    width = (swizzle or 16) // 4
    x, rows = np.arange(1, 1 + 2 * 5 * 40, dtype=np.uint32).reshape(2, 5, 40), 256 // width
    body = (
        load_box((36, -1, 1), 1024)
        + """mad.lo.u32 %r1, %thread, 4, %smem; ld.shared.u32 %r2, [%r1];
        mad.wide.u32 %out, %thread, 4, %out; st.global.u32 [%out], %r2;"""
    )
    arrays = {"x": x, "out": np.zeros(256, np.uint32)}
    got = run(kernel(body, "map", "out"), arrays, [Map("x", (1, rows, width), swizzle), "out"], 1, 256, 2048)["out"]
    box = np.zeros((rows, width), np.uint32)
    box[1:6, :4] = x[1, :, 36:]
    chunk = np.arange(64)
    np.testing.assert_array_equal(got.reshape(64, 4)[chunk ^ chunk // 8 % (width // 4)], box.reshape(64, 4))


@pytest.mark.parametrize(
    "shape, box, swizzle", [((4, 6), (4, 4), 0), ((4, 64), (4, 2), 0), ((4, 64), (4, 64), 128), ((4, 64), (257, 4), 0)]
)
def test_tensor_maps_have_the_limits_of_the_driver(shape, box, swizzle):
    result = run(kernel("", "map"), {"x": np.zeros(shape, np.uint32)}, [Map("x", box, swizzle)])
    assert result.fact("refused") == "map"


@pytest.mark.parametrize("swizzle, mode", [(128, 1), (64, 2), (32, 3)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_wgmma_reads_what_tma_wrote(swizzle, mode, transposed):
    """One box is both operands: 64 rows with k along them, or 16 values of k with m along them, a panel at a time."""
    width = swizzle // 2
    panels = 64 // width
    x = np.random.default_rng(0).integers(-4, 5, (panels, 16, width) if transposed else (1, 64, width))
    descriptor = mode << 62 | 8 * swizzle // 16 << 32 | 16 * swizzle // 16 << 16
    registers = ", ".join(f"%r{10 + i}" for i in range(12))
    stores = "".join(f"st.global.f32 [%out+{4 * i}], %r{10 + i};" for i in range(12))
    body = f"""{load_box((0, 0, 0), 2 * x.size)}
        shr.u32 %r1, %smem, 4; cvt.u64.u32 %rd1, %r1; or.b64 %rd1, %rd1, {descriptor};
        wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n24k16.f32.f16.f16 {{{registers}}},
            %rd1, %rd1, 0, 1, -1, {transposed}, {transposed};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
        mad.wide.u32 %out, %thread, 48, %out; {stores}"""
    arrays = {"x": x.astype(np.float16), "out": np.zeros((4, 8, 4, 3, 2, 2), np.float32)}
    got = run(kernel(body, "map", "out"), arrays, [Map("x", x.shape, swizzle), "out"], 1, 128, 9216)["out"]
    a = x.transpose(0, 2, 1).reshape(64, 16) if transposed else x[0, :, :16]
    np.testing.assert_array_equal(got.transpose(0, 4, 1, 3, 2, 5).reshape(64, 24), -a @ a[:24].T)
