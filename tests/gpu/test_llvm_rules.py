"""Where LLVM's rules are stricter than the language's: undefined arithmetic, assembly and a module's names."""

import numpy as np
import pytest


def run(tritonc, device, expression, x, y):
    source = f"""
        @triton.jit
        def k(xs, ys, out):
            i = tl.arange(0, {len(x)})
            x, y = tl.load(xs + i), tl.load(ys + i)
            tl.store(out + i, {expression})
    """
    return tritonc.run(source, {"xs": x, "ys": y, "out": np.full_like(x, 99)}, device=device)["out"]


@pytest.mark.parametrize("dtype", ["i1", "i4", "u4", "i8"])
@pytest.mark.parametrize("operator, function", [("//", np.floor_divide), ("%", np.remainder)])
def test_a_division_leaves_tests_of_its_divisor(tritonc, gpu_device, dtype, operator, function):
    x, y = np.arange(64, dtype=dtype), np.arange(64, dtype=dtype) % 4
    got = run(tritonc, gpu_device, f"(x {operator} y) * (y != 0) + tl.where(y == 0, 77, 0)", x, y)
    np.testing.assert_array_equal(got, np.where(y == 0, 77, function(x, np.maximum(y, 1))))


@pytest.mark.parametrize(
    "anything",
    [
        "x << (y | 32)",
        "x >> (y | 32)",
        "tl.full((), 1e20, tl.float32).to(tl.int32)",
        "(tl.full((), -(2**63), tl.int64) // -1).to(tl.int32)",
    ],
)
def test_any_value_is_still_a_value(tritonc, gpu_device, anything):
    x = np.arange(64, dtype=np.int32)
    np.testing.assert_array_equal(run(tritonc, gpu_device, f"(({anything}) | 5) % 2 != 0", x, x), 1)


def assembly(constraints):
    text = "mov.b64 $0, 5; sub.s64 $0, $0, $1;"
    return f"tl.inline_asm_elementwise({text!r}, {constraints!r}, [x], tl.int64, True, 1)"


@pytest.mark.parametrize(
    "step, meaning",
    [
        ("x % y", np.fmod),
        ("x // y", lambda x, y: (x - np.fmod(x, y)) // y),
        (assembly("=&l,l"), lambda x, y: 5 - x),
        (assembly("=l,l"), lambda x, y: 5 - x),
    ],
)
@pytest.mark.parametrize("control", ["if n > 0", "for _ in range(n)"])
def test_several_instructions_may_replace_their_operand(tritonc, gpu_device, control, step, meaning):
    source = f"""
        @triton.jit
        def k(xs, ys, n):
            i = tl.arange(0, 512)
            x, y = tl.load(xs + i), tl.load(ys)
            {control}:
                x = {step}
            tl.store(xs + i, x)
    """
    x, y = np.arange(-256, 256) * 0x123456789, np.array([1000003])
    got = tritonc.run(source, {"xs": x, "ys": y, "n": 3}, device=gpu_device, options=["-w", "1"])["xs"]
    for _ in range(3 if "for" in control else 1):
        x = meaning(x, y)
    np.testing.assert_array_equal(got, x)


def test_assembly_is_convergent(tritonc):
    source = """
        @triton.jit
        def k(x: "*i32"):
            text: tl.constexpr = "shfl.sync.bfly.b32 $0, $1, 1, 31, -1;"
            tl.store(x, tl.inline_asm_elementwise(text, "=r,r", [tl.load(x)], tl.int32, True, 1))
    """
    code = tritonc.compile(source, output="ll").splitlines()
    group = next(line for line in code if "shfl.sync" in line).split(" #")[1].split(",")[0]
    assert "convergent" in next(line for line in code if line.startswith(f"attributes #{group} "))


@pytest.mark.parametrize("name", ["vprintf", "__assertfail", "tritonc_shared", "tritonc_counters", "tritonc_text"])
def test_a_kernel_cannot_take_a_name_that_the_module_uses(tritonc, name):
    source = f"""
        @triton.jit
        def {name}(x: "i32"):
            tl.device_print("x", x)
            tl.device_assert(x > 0)
    """
    error = tritonc.error(source, "--debug")
    assert error.startswith("k.tri:2:") and f"'{name}' is reserved" in error
