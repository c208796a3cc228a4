"""Exported ops in PyTorch, against its own."""

import importlib

import pytest
import torch


@pytest.fixture(scope="module")
def ops(export):
    export("torch_test", "--to", "torch", "-t", "cpu,sm_80")
    return importlib.import_module("torch_test.torch_ops")


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    torch.manual_seed(0)
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


def with_gradients(function, inputs):
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    output = function(*inputs)
    weights = torch.arange(output.numel(), device=output.device).view(output.shape).cos()
    return output, torch.autograd.grad(output, inputs, weights.to(output.dtype))


def assert_same(ours, theirs, inputs, tolerance=1e-5):
    results = with_gradients(ours, inputs), with_gradients(theirs, inputs)
    torch.testing.assert_close(*results, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 1e-2)])
@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("add", [(3, 7, 41)] * 2),
        ("add", [()] * 2),
        ("add", [(0, 5)] * 2),
        ("softmax", [(2, 3, 100)]),
        ("softmax", [(9,)]),
        ("matmul", [(37, 50), (50, 70)]),
        ("matmul", [(3, 0), (0, 4)]),
    ],
)
def test_matches_torch(ops, place, name, shapes, dtype, tolerance):
    theirs = {"add": torch.add, "softmax": lambda x: x.softmax(-1), "matmul": torch.matmul}[name]
    inputs = [torch.randn(shape, device=place).to(dtype) for shape in shapes]
    assert_same(getattr(ops, name), theirs, inputs, tolerance)


def test_a_tensor_that_is_lazily_negated(ops, place):
    def ours(a, b):
        return torch._neg_view(ops.matmul(torch._neg_view(a), b))

    assert_same(ours, torch.matmul, [torch.randn(shape, device=place) for shape in [(5, 20), (20, 33)]])


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled(ops, place, dynamic):
    torch.compiler.reset()
    ours = torch.compile(lambda a, b, c: ops.softmax(ops.add(ops.matmul(a, b), c)), fullgraph=True, dynamic=dynamic)
    for m, k, n in (5, 20, 33), (7, 18, 90):
        inputs = [torch.randn(shape, device=place) for shape in [(m, k), (k, n), (m, n)]]
        with torch.compiler.set_stance("fail_on_recompile" if dynamic and m == 7 else "default"):
            assert_same(ours, lambda a, b, c: (a @ b + c).softmax(-1), inputs)


def test_a_gradient_of_a_gradient(ops):
    x = torch.arange(4.0, requires_grad=True)
    (first,) = torch.autograd.grad((ops.add(x, x) ** 3).sum(), x, create_graph=True)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], 48 * x)


def test_passes_torchs_own_checks(ops):
    x, bins = torch.randn(6, requires_grad=True), torch.arange(6, dtype=torch.int32)
    torch.library.opcheck(torch.ops.torch_test.bin_sums.default, (x, bins, 4, 2.0, True))
    torch.library.opcheck(torch.ops.torch_test.raise_columns.default, (torch.randn(3, 5),))


def test_strides_that_the_kernel_is_given(ops, place):
    a, b = torch.randn(40, 30, device=place).T, torch.randn(1, 50, device=place)[:, ::2].expand(40, 25)
    assert_same(ops.matmul, torch.matmul, [a, b])
    assert_same(ops.softmax, lambda x: x.softmax(-1), [torch.randn(4, 5, 30, device=place)[..., 3:20]])


def test_a_stride_that_also_serves_an_output(ops):
    x = torch.randn(4, 30)
    torch.testing.assert_close(ops.copy_rows(x), x)
    with pytest.raises(RuntimeError, match=r"strides \[30, 1\]"):
        ops.copy_rows(x[:, :20])


def test_attributes_and_an_output_that_starts_as_zeros(ops, place):
    x, bins = torch.randn(50, device=place), torch.randint(7, (50,), dtype=torch.int32, device=place)

    def theirs(factor):
        return lambda x: x.new_zeros(7).index_add(0, bins, x * factor)[:5]

    assert_same(lambda x: ops.bin_sums(x, bins, 5), theirs(0.5), [x])
    assert_same(lambda x: ops.bin_sums(x, bins, 5, negate=True, factor=3), theirs(-3), [x])
    assert ops.bin_sums(x[:0], bins[:0], 3).tolist() == [0, 0, 0]


def test_a_kernel_that_works_in_place_gets_a_copy(ops, place):
    start = torch.ones(3000, 3, device=place)
    raised, totals = ops.raise_columns(start)
    assert (start == 1).all() and (raised == 1.75).all() and totals.tolist() == [10500, 5250]


@pytest.mark.parametrize("n", [99, 300])
def test_a_grid_that_heuristics_decide(ops, place, n):
    x = torch.randn(n, device=place)
    assert torch.equal(ops.reverse(x), x.flip(0))


def test_streams_and_graph_capture(ops, gpu):
    start, graph = torch.ones(4, 4, device=gpu), torch.cuda.CUDAGraph()
    ops.raise_columns(start)
    with torch.cuda.graph(graph):
        _, totals = ops.raise_columns(start)
    start += 1
    graph.replay()
    graph.replay()
    assert totals.tolist() == [24, 24]
    with pytest.raises(RuntimeError, match="'y' is on cpu, but 'x' is on cuda:0"):
        ops.add(start, start.cpu())


ONES = torch.ones(4, 6)
BINS = torch.zeros(6, dtype=torch.int32)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("matmul", [ONES, ONES], r"'b' has the shape \[4, 6\], but must be \[K, N\], and 'a' has the shape \[4, 6\]"),
        ("matmul", [ONES[0], ONES], r"'a' has the shape \[6\], but must be \[M, K\]"),
        ("add", [ONES, ONES.view(6, 4)], r"'y' has the shape \[6, 4\], but must be \[\*n\]"),
        ("add", [ONES, ONES[:1]], "'y' has the shape"),
        ("softmax", [ONES[0, 0]], r"'x' has the shape \[\]"),
        ("add", [ONES.view([1] * 15 + [4, 6])] * 2, "'x' has more than 16 axes"),
        ("add", [ONES.double()] * 2, "'x' is float64, but must be float32 or float16"),
        ("add", [ONES, ONES.half()], "'y' is float16, but must be float32"),
        ("bin_sums", [ONES[0], BINS.long(), 1], "'bins' is int64, but must be int32"),
        ("add", [ONES, ONES.to("meta")], "'y' is on meta, but 'x' is on cpu"),
        ("add", [ONES, torch.ones(6, 4).T], r"'y' has the shape \[4, 6\] and the strides \[1, 4\]"),
        ("add", [ONES[:1].expand(4, 6), ONES], r"'x' .* the strides \[0, 1\]"),
        ("softmax", [ONES.T], "'x' .* make it contiguous"),
        ("softmax", [torch.ones(4, 5, 6)[:, :3]], "'x' .* make it contiguous"),
        ("softmax", [torch.ones(2, 129)], "needs cols <= BLOCK; here rows is 2 in 'x', cols is 129 in 'x'"),
        ("bin_sums", [ONES[0], BINS, -1], r"\[count\] is no shape for 'sums'"),
        ("matmul", [ONES[:1, :1].expand(1, 2**31), ONES[:1, :1].expand(2**31, 1)], "K is int32, which cannot hold"),
    ],
)
def test_a_wrong_argument_is_named(ops, name, arguments, message):
    with pytest.raises(RuntimeError, match=f"^{name}: .*{message}"):
        getattr(ops, name)(*arguments)


def test_a_wrong_shape_under_compile(ops):
    with pytest.raises(RuntimeError, match="'b' has the shape"):
        torch.compile(ops.matmul, fullgraph=True)(ONES, ONES)


def test_no_gradient_is_an_error(ops):
    with pytest.raises(RuntimeError, match="no autograd formula"):
        ops.reverse(torch.ones(3, requires_grad=True)).sum().backward()


def test_a_second_export_in_the_process_with_awkward_names(ops, export):
    text = "min(input[int, Tensor], self[int, Tensor]) -> max[min(int, 9), Tensor] with kernel=add, grid=1, "
    text += (
        """x_ptr=input, y_ptr=self, out_ptr=max, n=min(int, 9) * Tensor, BLOCK=len('\\\\"*/ ??/ é %s""" + '"""\') * 8'
    )
    export("second", "--to", "torch", "--op", text, files=())
    second = importlib.import_module("second.torch_ops")
    assert second.min.__doc__ == text
    assert torch.equal(second.min(ONES, self=ONES), ops.add(ONES, ONES))


def test_values_of_a_constexpr_and_promises(export):
    text = "add(x[n], y[n]) -> out[n] with grid=1, BLOCK=n"
    export(
        "third",
        "--to",
        "torch",
        "--op",
        text,
        "--variants",
        "BLOCK=4,8",
        "-T",
        "y_ptr=*fp32:16",
        "--dtype",
        "fp32",
        files=(),
    )
    add, x = importlib.import_module("third.torch_ops").add, torch.arange(16.0)
    assert add(x[1:5], x[4:8]).tolist() == [5, 7, 9, 11]
    with pytest.raises(RuntimeError, match="not exported with BLOCK=16; here n is 16 in 'x'"):
        add(x, x)
    with pytest.raises(RuntimeError, match="'y' must be aligned to 16"):
        add(x[:4], x[1:5])


def test_next_power_of_2_is_tritons(export):
    export("fourth", "--to", "torch", "--op", "add(x[n], y[n]) -> out[next_power_of_2(n)] with grid=0", files=())
    add = importlib.import_module("fourth.torch_ops").add
    for place in ("cpu", "meta"):
        assert [len(add(*[torch.ones(n, device=place)] * 2)) for n in (0, 1, 2, 3)] == [0, 1, 2, 4]


@pytest.mark.parametrize("grid", ["1", "cdiv(n, BLOCK)"])
def test_tuned_configs(export, tmp_path, grid):
    records = "".join(f"n={n} => BLOCK={n}\n" for n in (16, 512))
    (tmp_path / "add.tuning").write_text(f"tritonc-tuning 1\nkernel add\ndevice cpu any\n{records}")
    options = ["--op", "add(x[n], y[n]) -> out[n]", "--grid", grid, "--tuned", tmp_path / "add.tuning"]
    package = export(f"tuned_{len(grid)}", "--to", "torch", *options, files=())
    add = importlib.import_module(f"{package.name}.torch_ops").add
    for n in (16, 512) if grid == "1" else (17, 2000):
        x = torch.randn(n)
        assert torch.equal(add(x, x), 2 * x)
