"""What `tritonc export` refuses, and how it says so."""

from pathlib import Path

import platform

import pytest

KERNELS = Path(__file__).with_name("kernels.tri")
ADD = "add(x[n], y[n]) -> out[n] with grid=1"
BACKWARD = "add_backward(d_out[n]) -> d_x[n], d_y[n] with grid=1"


def refusal(tritonc, *words, status=1):
    done = tritonc("export", KERNELS, "--to", "torch", "-o", "ops", *words, status=status)
    assert not (tritonc.folder / "ops").exists()
    return done.stderr


# ^ stands before the place that the message must point at.
@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("^", "expected the op's name"),
        ('add^");system("x', "expected '('"),
        ("^class(x[n]) -> y[n]", "it is a keyword of Python"),
        ("add(^_x[n]) -> y[n]", "it must start with a letter"),
        ("add(^é[n]) -> y[n]", "only ASCII letters"),
        ("add(x[^é]) -> y[1]", "only ASCII letters"),
        ("add(x[n], ^X[n]) -> y[n]", "add already has the name 'x'"),
        ("add(x[n], ^n[n]) -> y[n]", "add already has the name 'n'"),
        ("add(x^) -> y[n]", "expected a shape"),
        ("add(x[n^) -> y[n]", "expected ',' or ']'"),
        ("add(x[n]) ^y[n]", "expected '->'"),
        ("add(x[n]) -> y[n] ^where n=1", "expected ',', 'with' or the end"),
        ("add(x[n]) -> y[^m]", "'m' is no size of an input"),
        ("add(x[n]) -> y[*^m]", "no input has the axes *m"),
        ("add(x[n]) -> y[*^n]", "n is one axis"),
        ("add(x[*a, *^b]) -> y[1]", "and one *"),
        ("add(x[n]) -> y[n ^/ 2]", "this must be an integer"),
        ("add(x[n]) -> y[^__import__('os')]", "cannot compute this"),
        ("add(x[n]) -> y[n ^** 2]", "cannot compute this"),
        ("add(x[n]) -> y[^99999999999999999999]", "fits in 64 bits"),
        ("add(x[n]) -> y[^stride(x, 0)]", "a shape cannot depend on a stride"),
        ("add(x: ^fp8e5[n]) -> y[n]", "expected a tensor's type"),
        ("add(x: i32[n]) -> ^y[n]", "'y' needs one too"),
        ("add(x[n], e: float, ^y[n]) -> z[n]", "the tensors come before the attributes"),
        ("add(x[n], e: int = ^1.5) -> z[n]", "not of the type of 'e'"),
        ("add(x[n], e: int = ^print()) -> z[n]", "a default must be a number"),
        ("add(x[n], e: int = 1, ^f: int) -> z[n]", "'f' needs a default"),
        ("add(x[n], ^T: int) -> z[n]", "TensorFlow's attribute T"),
        ("^add(e: int) -> z: i32[e]", "an op needs a tensor"),
        ("add(x[n]) -> y[2] = ^x", "must have its type and its shape"),
        ("^nothing(x[n]) -> y[n]", "has no kernel 'nothing'"),
        ("^add(x[n], y[n]) -> out[n]", "add needs a grid"),
        ("^add(x[m], y[m]) -> out[m] with grid=1", "add n=VALUE after 'with'"),
        (ADD + ", ^grid=2", "grid is given twice"),
        (ADD + ", ^size=n", "has no parameter 'size'"),
        (ADD + ", ^n=2", "the op has a n too"),
        (ADD + ", ^n", "after 'with' come"),
        (ADD + ", ^BLOCK=n", "--variants BLOCK=V1,V2"),
        (ADD + ", gradient=^other", "another op of the same export"),
        ("add(x[m], y[m]) -> out[m] with grid=1, ^n=m / 2", None),
        ("add(x[n], y[n]) -> out[n], ^more[n] with grid=1", "never writes 'more'"),
        ("add(x[n], y[n], ^out[n]) -> z[n] with grid=1", "an op must leave its inputs alone"),
        ("^reverse(x[n]) -> y[n] with grid=1, n <= BLOCK", "only the grid may depend on it"),
    ],
)
def test_a_fault_has_a_place(tritonc, description, message):
    options = [] if message else ["-T", "n=i32"]
    first = refusal(tritonc, "--op", description.replace("^", "", 1), *options).partition("\n")[0]
    assert first.startswith(f"--op:1:{description.index('^') + 1}: error: ")
    assert (message or "the kernel's n is i32, but 'm / 2' is a float") in first


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        ("add_backward(g[n]) -> d_x[n], d_y[n] with grid=1, d_out=g", "'g' is neither"),
        (BACKWARD.replace("d_x[", "d_x: fp16["), "'d_x' must have the type of the op's 'x'"),
        (BACKWARD.replace("[n])", "[n], e: float)"), "add has no attribute 'e'"),
        ("add_backward(d_out[n]) -> a[n], b[n] with grid=1, d_x=a, d_y=b", "must have an output such as d_x"),
    ],
)
def test_a_gradient_must_fit(tritonc, backward, message):
    assert message in refusal(tritonc, "--op", ADD + ", gradient=add_backward", "--op", backward)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "no op is described"),
        (["--op", ADD, "--to", "caffe"], 2, "--to must list"),
        (["--op", ADD, "--dtype", "float"], 2, "--dtype takes"),
        (["--op", ADD, "-t", "ascend"], 2, "for Ascend, use --to"),
        (["--op", ADD, "-t", "cpu,sm_70"], 2, "unknown target 'sm_70'"),
        (["--op", ADD, "-on", 'a"b'], 2, "cannot be the name of a package"),
        (["--op", ADD, "-o", "two"], 2, "one folder"),
        (["--op", ADD, "--op", ADD.replace("add", "Add")], 1, "which for TensorFlow is OpsAdd"),
        (["--op", ADD, "-T", "x_ptr=*fp16"], 1, "the kernel's x_ptr is *fp16, but 'x' is *fp32"),
        (["--op", ADD, "-D", "BLOCK='a'"], 1, f"note: in add for {platform.machine()}, as fp32"),
        (["--op", ADD.replace("])", "], e: int)"), "--to", "ascend"], 1, "Ascend cannot have attributes"),
        (["--op", ADD, "--to", "jax", "--python", "false"], 1, "cannot say where jax's headers are"),
        (["--op", "reverse(x[m]) -> y[m] with n=m, grid=cdiv(m, BLOCK)"], 1, "can name only the kernel's parameters"),
    ],
)
def test_wrong_options(tritonc, words, status, message):
    assert message in refusal(tritonc, *words, status=status)


def test_a_file_of_descriptions_has_lines(tritonc):
    (tritonc.folder / "bad.ops").write_text(f"# A comment.\n\n{ADD}\n{BACKWARD},\n    size=1\n")
    assert refusal(tritonc, "--ops", "bad.ops").startswith("bad.ops:5:5: error: the kernel add_backward has no")


def test_the_same_bytes_anywhere_and_a_failure_keeps_the_old_ones(tritonc):
    def contents(folder):
        return {path.name: path.read_bytes() for path in (tritonc.folder / folder).iterdir()}

    words = ["export", KERNELS, "--op", "add(x[*n], y[*n]) -> out[*n]", "--grid", "cdiv(n, BLOCK)", "--to", "torch"]
    tritonc(*words, "-o", "ops")
    tritonc(*words, "-o", "deep/er/ops/")
    tritonc(*words, "-o", "ops", "-D", "BLOCK=0", status=1)
    assert contents("ops") == contents("deep/er/ops")
    assert sorted(contents("ops")) == ["__init__.py", "_op.py", "_torch.py", "libtorch_ops.so", "torch_ops.py"]
