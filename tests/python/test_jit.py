"""`@tritonc.jit`, `autotune` and `heuristics`, on numpy arrays and through DLPack."""

import collections
import enum
import inspect
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import tritonc
import tritonc.language as tl


@tritonc.jit
def add(x, y, out, n, BLOCK: tl.constexpr = 64):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


@tritonc.jit
def put(out, value):
    tl.store(out, value)


def result(kernel, *arguments, dtype=np.float64, **keywords):
    out = np.zeros(1, dtype)
    kernel[1,](out, *arguments, **keywords)
    return out[0]


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8, ml_dtypes.bfloat16])
def test_sizes_alignments_and_types(dtype):
    for start, n in [(0, 128), (1, 100), (0, 1), (0, 0)]:
        x, out = np.arange(129).astype(dtype)[start:] // dtype(2), np.zeros(130, dtype)[start:]
        add[lambda named: (tritonc.cdiv(named["n"], named["BLOCK"]),)](x, x, out, n)
        np.testing.assert_array_equal(out[:n], x[:n] + x[:n])
        assert not out[n:].any()


def test_dlpack():
    x, out = np.arange(9, dtype=np.float32), np.zeros(9, np.float32)
    add[1,](OnlyDlpack(x[1:]), x, OnlyDlpack(out[1:]), 8)
    np.testing.assert_array_equal(out[1:], x[1:] + x[:8])


@pytest.mark.parametrize("value", [0, 1, 16, -7, 2**31, -(2**40), 2**63, True, 0.5, np.int16(5), np.float32(0.25)])
def test_scalars(value):
    assert result(put, value) == value


def test_equal_constants_that_compile_differently():
    @tritonc.jit
    def kind(out, C: tl.constexpr):
        tl.store(out, 2 if isinstance(C, bool) else 3 if isinstance(C, int) else 1 / tl.full((), C, tl.float32))

    assert [result(kind, c) for c in (1, True, 1.0, 0.0, -0.0)] == [3, 2, 1, np.inf, -np.inf]


@tritonc.jit
def twice(x):
    return 2 * x


def test_functions_types_strings_tuples_and_none_as_arguments():
    Pair = collections.namedtuple("Pair", "first second")

    class Mode(str, enum.Enum):
        UP = "up"

    @tritonc.jit
    def mixed(out, pair, absent, F: tl.constexpr, T: tl.constexpr, MODE: tl.constexpr, SIZES: tl.constexpr):
        value = F(tl.load(pair[0]) + pair[1]).to(T)
        if absent is None and MODE == "up":
            value += SIZES.second
        tl.store(out, value)

    assert result(mixed, (np.array([1.3]), 2), None, twice, tl.int32, Mode.UP, Pair(1, 10)) == 16


def test_members_of_enums_are_not_their_values():
    In, Out = enum.Enum("In", {"ZERO": 0, "HALF": 1}), enum.Enum("Out", {"BYTE": 1})
    Size, Bits = enum.IntEnum("Size", {"ONE": 1}), enum.Flag("Bits", "LOW HIGH")
    half, high = tl.constexpr(In.HALF), tl.constexpr(Bits.HIGH)

    @tritonc.jit
    def pick(out, KIND: tl.constexpr):
        tl.store(out, 100 * (KIND == half) + 10 * (KIND == 1) + (1 if KIND else 0))

    @tritonc.jit
    def has_high(out, FLAGS: tl.constexpr):
        tl.store(out, 1 if FLAGS & high else 0)

    assert [result(pick, kind) for kind in (In.HALF, Out.BYTE, In.ZERO, Size.ONE, 1)] == [101, 1, 1, 11, 11]
    assert [result(has_high, flags) for flags in (Bits.LOW, Bits.LOW | Bits.HIGH)] == [0, 1]


def test_a_store_through_a_const_pointer_is_refused():
    @tritonc.jit
    def write(out: tl.const):
        tl.store(out, 1)

    with pytest.raises(tritonc.CompilationError, match="const pointer"):
        result(write)


def test_constants_inside_a_tuple_argument():
    @tritonc.jit
    def parts(out, group):
        value = group[2](tl.load(group[0]))
        if group[1] is None:
            value += group[3]
        tl.store(out, value)

    assert result(parts, (np.array([4.0]), None, twice, 3)) == 11


def test_fields_of_a_named_tuple_argument():
    Strided = collections.namedtuple("Strided", "data step")

    @tritonc.jit
    def second(out, view):
        tl.store(out, tl.load(view.data + view.step))

    assert result(second, Strided(np.arange(9.0), 5)) == 5


SCALE = 2
settings = types.SimpleNamespace(offset=1)


def test_module_level_values_come_from_the_live_module(monkeypatch):
    table = [{"first": 10}]

    @tritonc.jit
    def live(out):
        tl.store(out, twice(SCALE) + settings.offset + table[0]["first"])

    assert result(live) == 15
    monkeypatch.setitem(globals(), "SCALE", int("3"))
    assert result(live) == 17
    monkeypatch.setattr(settings, "offset", 2)
    assert result(live) == 18
    table[0]["first"] = 20
    assert result(live) == 28


def test_constexpr_function():
    @tritonc.constexpr_function
    def halved(n):
        return max(n // 2, 1)

    @tritonc.jit
    def count(out, N: tl.constexpr):
        tl.store(out, tl.sum(tl.arange(0, halved(N))))

    assert (result(count, 8), halved(8)) == (6, 4)


def test_annotations_and_do_not_specialize():
    @tritonc.jit(do_not_specialize=["n"])
    def wide(out, x: tl.float64, n):
        tl.store(out, x * n)

    out = np.zeros(1)
    assert len({wide[1,](out, 0.1, n) for n in (1, 16, 3)}) == 1
    assert out[0] == 0.1 * 3


def test_an_integer_that_its_annotation_cannot_hold():
    @tritonc.jit
    def narrow(out, n: tl.int32, u: tl.uint32):
        tl.store(out, n + u.to(tl.int64))

    assert result(narrow, -5, 2**31 + 5) == 2**31
    with pytest.raises(OverflowError, match="'n' is annotated as i32"):
        result(narrow, 2**32 + 5, 0)


def test_a_compilation_error_points_into_the_users_file():
    @tritonc.jit
    def wrong(out):
        tl.store(out, undefined)  # noqa: F821

    line = inspect.currentframe().f_lineno - 2
    with pytest.raises(tritonc.CompilationError, match=f"test_jit.py:{line}:23: error: .*undefined"):
        result(wrong)


def test_wrong_calls():
    x, frozen = np.zeros(4, np.float32), np.zeros(4, np.float32)
    frozen.flags.writeable = False
    add[1,](frozen, frozen, x, 4)
    for call, kind, text in [
        (lambda: add[1,](x, x, x), TypeError, "missing the argument 'n'"),
        (lambda: add[1,](x, x, x, 4, 64, 0), TypeError, "takes 5 arguments"),
        (lambda: add[1,](x, x, x, 4, n=4), TypeError, "two values for 'n'"),
        (lambda: add[1,](x, x, x, 4, BLOK=4), TypeError, "'BLOK' is neither"),
        (lambda: add[1,](x, [1.0], x, 4), TypeError, "'y' is a list"),
        (lambda: add[1,](x, x.astype(complex), x, 4), TypeError, "'y' has elements of type complex128"),
        (lambda: add[1,](x, x.astype(">f4"), x, 4), TypeError, "'y' has elements of type >f4"),
        (lambda: add[1,](x, x, frozen, 4), ValueError, "'out' is read-only"),
        (lambda: add[1,](x, x, OnlyDlpack(frozen), 4), ValueError, "'out' is read-only"),
        (lambda: add[1,](x, x, x, 2**64), OverflowError, "'n' does not fit"),
        (lambda: add[-1,](x, x, x, 4), ValueError, "grid size"),
        (lambda: add[1, 1, 1, 2](x, x, x, 4), TypeError, "one to three sizes"),
        (lambda: add(x, x, x, 4), RuntimeError, "launched with a grid"),
    ]:
        with pytest.raises(kind, match=text):
            call()


def test_warmup_compiles_and_does_not_launch():
    x, out = np.ones(4, np.float32), np.zeros(4, np.float32)
    compiled = add.warmup(x, x, out, 4, BLOCK=4, grid=(1,))
    assert not out.any() and "store" in compiled.asm["ir"]
    compiled[1,](x, x, out, 4)
    assert (out == 2).all()


def test_launches_keep_no_reference_and_may_come_from_many_threads():
    x = np.ones(1000, np.int32)

    def work(block):
        out = np.zeros_like(x)
        for _ in range(50):
            add[tritonc.cdiv(1000, block),](x, out, out, 1000, block)
        return out

    before = sys.getrefcount(x)
    with ThreadPoolExecutor(4) as pool:
        assert all((out == 50).all() for out in pool.map(work, [16, 32] * 4))
    assert sys.getrefcount(x) == before


def test_autotune_picks_the_fastest_and_leaves_one_launchs_effect():
    configs = [tritonc.Config({"ROUNDS": rounds}) for rounds in (3_000_000, 1, -1)]

    @tritonc.autotune(configs, key=["n"], reset_to_zero=["zeroed"])
    @tritonc.heuristics({"EVEN": lambda named: named["n"] % 2 == 0})
    @tritonc.jit
    def bump(total, zeroed, sink, n, ROUNDS: tl.constexpr, EVEN: tl.constexpr):
        tl.static_assert(ROUNDS > 0)
        tl.store(total, tl.load(total) + n + 100 * EVEN)
        tl.atomic_add(zeroed, 1)
        value = tl.load(sink)
        for _ in range(ROUNDS):
            value = tl.sqrt(value + 1)
        tl.store(sink, value)

    total, zeroed, sink = np.ones(1, np.int32), np.full(1, 7, np.int32), np.ones(1)
    bump[1,](total, zeroed, sink, 4)
    assert (total[0], zeroed[0], bump.best_config) == (105, 1, configs[1])
    bump[1,](total, zeroed, sink, n=3)
    bump[1,](total, zeroed, sink, 3)
    assert (total[0], zeroed[0], len(bump.cache)) == (111, 2, 2)


def test_autotune_leaves_one_launchs_effect_in_place():
    tuned = tritonc.autotune([tritonc.Config({"BLOCK": 4}), tritonc.Config({"BLOCK": 8})], [], cache_results=False)(add)
    x = np.ones(4, np.float32)
    tuned[1,](x, x, x, 4)
    assert (x == 2).all()


def test_pruning_and_hooks():
    seen = []
    configs = [
        tritonc.Config({"value": value}, pre_hook=lambda named: seen.append(named["value"])) for value in (2, 3, 4)
    ]
    pruning = {"early_config_prune": lambda given, named: given[1:], "perf_model": lambda value, **_: value, "top_k": 1}
    assert result(tritonc.autotune(configs, [], prune_configs_by=pruning)(put)) == 3
    assert seen == [3]
