"""`tritonc.ops` against torch's own functions, with gradients."""

import gc
import weakref

import pytest
import torch
from torch.nn import functional

from tritonc import ops
from tritonc._tuning import Autotuner
from tritonc.ops._common import kernels

FILES = "attention block_sparse cross_entropy kv_cache linear matmul norm rope softmax tokens".split()


@pytest.fixture(autouse=True, scope="module")
def two_configs():
    """Compiling every config would take most of the time, and tests/ops covers the kernels."""
    for file in FILES:
        for kernel in vars(kernels(file)).values():
            if isinstance(kernel, Autotuner):
                kernel.configs = sorted(kernel.configs, key=lambda config: sum(config.kwargs.values()))[:2]
                kernel._pruning = {}


def agree(place, ours, theirs, *shapes):
    torch.manual_seed(0)
    for _ in range(2):  # the second call follows the plan that the first made
        inputs = [torch.randn(shape, device=place, requires_grad=True) for shape in shapes]
        got, want = ours(*inputs), theirs(*inputs)
        # Transposed, so that the backward pass meets strides.
        d_out = torch.randn(want.shape[::-1], device=place).permute(*range(want.ndim)[::-1] or [()])
        gradients = [torch.autograd.grad(out, inputs, d_out) for out in (got, want)]
        torch.testing.assert_close((got, gradients[0]), (want, gradients[1]), atol=1e-4, rtol=1e-4)
        with torch.no_grad():
            torch.testing.assert_close(ours(*inputs), want, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shapes", [((3, 7, 33), (33, 20)), ((2, 1, 7, 33), (3, 33, 20)), ((0, 33), (33, 20))])
def test_matmul(place, shapes):
    agree(place, ops.matmul, torch.matmul, *shapes)


def test_softmax(place):
    agree(place, lambda x: ops.softmax(x, 1), lambda x: x.softmax(1), (2, 150, 3))


def test_views_of_one_shape_do_not_share_a_plan(place):
    memory = torch.randn(200, device=place)
    for start, strides in [(0, (8, 1)), (1, (8, 1)), (0, (16, 1)), (0, (1, 4)), (0, (0, 1)), (0, (8, 1))]:
        x = memory.as_strided((4, 8), strides, start)
        torch.testing.assert_close(ops.softmax(x), x.softmax(-1))
    with pytest.raises(ValueError, match="'x' has no data"):
        ops.softmax(x.to("meta"))


def test_tensors_that_only_python_can_describe():
    """As all are, with a torch that lacks DLPack's table of functions."""

    class Marked(torch.Tensor):
        pass

    agree(
        "cpu", lambda x: ops.softmax(x.as_subclass(Marked)).as_subclass(torch.Tensor), lambda x: x.softmax(-1), (3, 8)
    )


def test_a_plan_keeps_no_tensor():
    x, weight = torch.randn(5, 7, requires_grad=True), torch.randn(7, requires_grad=True)
    ops.matmul(ops.layer_norm(x, weight), x.T).sum().backward()
    references = [weakref.ref(x), weakref.ref(weight)]
    del x, weight
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_gradients_of_only_some_arguments(place):
    x, weight, bias = (torch.randn(shape, device=place) for shape in [(9, 150), [150], [150]])
    agree(place, lambda b: ops.layer_norm(x, weight, b), lambda b: functional.layer_norm(x, [150], weight, b), [150])
    agree(place, lambda w: ops.layer_norm(x, w, bias), lambda w: functional.layer_norm(x, [150], w, bias), [150])
    agree(place, lambda b: ops.matmul(x, b), lambda b: x @ b, (150, 20))


def test_second_derivatives():
    def curvature(function):
        x = torch.linspace(-1, 1, 35).view(5, 7).requires_grad_()
        (slope,) = torch.autograd.grad(function(x).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x)

    for _ in range(2):
        torch.testing.assert_close(curvature(lambda x: ops.matmul(x, x.T)), curvature(lambda x: x @ x.T))
        with pytest.raises(RuntimeError, match="differentiated twice"):
            curvature(ops.softmax)


def test_autograd_watches_what_is_saved():
    x = torch.randn(9, 150, requires_grad=True)
    for _ in range(2):
        want = torch.autograd.grad(ops.rms_norm(x)[0, 0], x)
        with torch.autograd.graph.saved_tensors_hooks(lambda saved: saved.T.contiguous(), lambda packed: packed.T):
            y = ops.rms_norm(x)
        torch.testing.assert_close(torch.autograd.grad(y[0, 0], x), want)
        y = ops.rms_norm(changed := x.clone())
        changed += 1
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            y.sum().backward()


def test_one_plan_serves_many_seeds(place):
    logits, seeds = torch.zeros(4, 1000, device=place), [16, 1, 7, 2**31, 2**40 + 1, -1, 2**63]
    draws = [[ops.sample(logits, seed=seed).tolist() for seed in order] for order in (seeds, seeds[::-1])]
    assert draws[0] == draws[1][::-1] and len({*map(tuple, draws[0])}) == len(seeds)


@pytest.mark.parametrize("few_rows", [0, 100])
def test_norms(place, few_rows, monkeypatch):
    monkeypatch.setitem(ops._rows._FEW_ROWS, place, few_rows)
    rows = 45 if few_rows else 9
    agree(place, ops.layer_norm, lambda x, w, b: functional.layer_norm(x, [150], w, b), (2, rows, 150), [150], [150])
    agree(place, ops.rms_norm, lambda x, w: functional.rms_norm(x, [150], w, 1e-6), (rows, 150), [150])


@pytest.mark.parametrize("shape", [(0, 16), (3, 0)])
def test_a_norm_of_nothing(place, shape):
    size = shape[1:]
    agree(place, ops.layer_norm, lambda x, w, b: functional.layer_norm(x, size, w, b), shape, size, size)


def test_cross_entropy(place):
    labels = torch.tensor([3, -100, 149, 0], device=place)
    for how in ("mean", "sum", "none"):
        functions = (
            lambda x, f=f, how=how: f(x, labels, reduction=how) for f in (ops.cross_entropy, functional.cross_entropy)
        )
        agree(place, *functions, (4, 150))


def test_rope(place):
    angles, positions = torch.rand(9, 4, device=place), torch.randint(9, (2, 5), device=place)

    def rotate(x):
        turned = torch.complex(*x.chunk(2, -1)) * torch.exp(1j * angles[positions, None])
        return torch.cat([turned.real, turned.imag], -1)

    agree(place, lambda x: ops.rope(x, angles.cos(), angles.sin(), positions), rotate, (2, 5, 3, 8))


def test_attention(place):
    def theirs(q, k, v):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    agree(place, lambda *qkv: ops.attention(*qkv, causal=True), theirs, (2, 4, 37, 16), (2, 2, 37, 16), (2, 2, 37, 16))


def test_block_sparse(place):
    mask = torch.tensor([[1, 0, 1], [0, 0, 0], [1, 1, 0], [0, 1, 0]], device=place).bool()
    layout = ops.BlockLayout(mask, 16)

    def ours(a, b, c):
        return ops.sparse_matmul(ops.sampled_matmul(a, b, layout), c, layout)

    def theirs(a, b, c):
        return ((a @ b) * torch.kron(mask.float(), torch.ones(16, 16, device=place))) @ c

    agree(place, ours, theirs, (2, 64, 5), (2, 5, 48), (2, 48, 5))


def negated(tensor):
    """The same values, in memory that holds their negation."""
    return torch._neg_view(-tensor)


@pytest.mark.parametrize("name", ["matmul", "softmax", "layer_norm", "cross_entropy", "rope", "attention", "sampled"])
def test_tensors_that_are_lazily_negated(place, name):
    labels, layout = torch.tensor([3, 0], device=place), ops.BlockLayout(torch.ones(1, 1, device=place).bool(), 16)
    angles = torch.rand(5, 4, device=place)
    function, *shapes = {
        "matmul": (lambda _, a, b: ops.matmul(a, b), (7, 33), (33, 20)),
        "softmax": (lambda _, x: ops.softmax(x), (6, 150)),
        "layer_norm": (lambda _, *given: ops.layer_norm(*given), (18, 150), [150], [150]),
        "cross_entropy": (lambda view, x: ops.cross_entropy(x, view(labels), reduction="none"), (2, 150)),
        "rope": (lambda view, x: ops.rope(x, view(angles.cos()), view(angles.sin())), (2, 5, 3, 8)),
        "attention": (lambda _, *given: ops.attention(*given, True), (2, 4, 37, 16), (2, 2, 37, 16), (2, 2, 37, 16)),
        "sampled": (lambda _, a, b: ops.sampled_matmul(a, b, layout), (2, 16, 5), (2, 5, 16)),
    }[name]
    inputs = [torch.randn(shape, device=place, requires_grad=True) for shape in shapes]

    def results(view):
        out = function(view, *map(view, inputs))
        return out, torch.autograd.grad(out, inputs, view(out.detach().cos()))

    torch.testing.assert_close(results(negated), results(lambda tensor: tensor))


def test_attention_with_large_scores(place):
    def offset(attend):
        def attend_with_offset(q, k, v):
            first = torch.arange(16, device=place) == 0
            return attend(torch.where(first, 4e4, 0 * q), torch.where(first, 5e4, k), v)

        return attend_with_offset

    def theirs(q, k, v):
        return (q @ k.mT / 4).softmax(-1) @ v

    agree(place, offset(ops.attention), offset(theirs), *[(1, 2, 37, 16)] * 3)


def test_a_position_that_is_no_row_of_the_tables():
    x, table = torch.ones(1, 2, 1, 8), torch.ones(4, 4)
    for position in (-1, 4):
        with pytest.raises((IndexError, RuntimeError), match="out of"):
            ops.rope(x, table, table, torch.tensor([[0, position]]))


def test_wrong_arguments_are_named():
    x = torch.ones(4, 8)
    for call, kind, text in [
        (lambda: ops.matmul(x, x), ValueError, r"'b' must have the shape \[8, any\], not \[4, 8\]"),
        (lambda: ops.matmul(x, x.T.double()), TypeError, "'b' must be torch.float32"),
        (lambda: ops.softmax(x.int()), TypeError, "'x' must be"),
        (lambda: ops.softmax([1.0]), TypeError, "'x' must be a tensor"),
        (lambda: ops.layer_norm(x, x[0], x[:, 0]), ValueError, "'bias'"),
        (lambda: ops.cross_entropy(x, x[0].long()), ValueError, "'labels'"),
        (lambda: ops.rope(x[None, :, None], x[:2, :4], x[:2, :4]), ValueError, "'cos' has 2 rows"),
        (lambda: ops.attention(*(x.expand(1, heads, 4, 8) for heads in (3, 2, 2))), ValueError, "'k'"),
    ]:
        with pytest.raises(kind, match=text):
            call()


@pytest.mark.parametrize("sizes", [(1, 300, 700), (70, 1, 600), (20, 200, 90), (130, 260, 515)])
@pytest.mark.parametrize("turned", [False, True])
def test_a_product_of_int8_is_exact_with_every_config_for_a_cpu(sizes, turned):
    (m, k, n), file = sizes, kernels("matmul")
    a, b = (torch.randint(-128, 128, shape, dtype=torch.int8) for shape in [(m, k), (k, n)])
    b = b.T.contiguous().T if turned else b
    want = a.int() @ b.int()
    assert torch.equal(ops.matmul(a, b), want)
    for config in file.for_device([], dict(a=a, M=m, N=n, K=k, b_k=b.stride(0))):
        c, tile = torch.zeros_like(want), config.kwargs
        grid = (-(-m // tile["BM"]) * -(-n // tile["BN"]),)
        file.matmul.fn[grid](a, b, c, m, n, k, *a.stride(), *b.stride(), *c.stride(), **tile)
        assert torch.equal(c, want), tile


@pytest.mark.parametrize("a_shape", [(1, 258), (1, 1, 258), (1, 259)])
def test_one_row_times_a_large_matrix_is_summed_from_bands_if_they_are_even(monkeypatch, a_shape):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr("tritonc.ops._products._BANDED_BYTES", 1)
    a, b = torch.randint(-9, 9, a_shape).half(), torch.randint(-9, 9, (a_shape[-1], 400)).half()[:, 3:303]
    for _ in range(2):
        assert torch.equal(ops.matmul(a, b), (a.float() @ b.float()).half())
        a = -a


@pytest.mark.parametrize(("bits", "tolerance"), [(16, 0.01), (8, 0.02), (4, 0.2)])
@pytest.mark.parametrize("tokens", [(1,), (2, 9)])
def test_linear(place, bits, tolerance, tokens):
    gate, matrix = torch.randn(2, 50, 200, device=place) / 14
    x, bias, residual = (torch.randn(shape, device=place) for shape in [(*tokens, 200), (50, 2), (*tokens, 50)])
    got = ops.linear(x.bfloat16(), ops.Weights(matrix, bits, gate), bias, "silu", residual) - residual
    want = torch.nn.functional.silu(x @ gate.T + bias[:, 0]) * (x @ matrix.T + bias[:, 1])
    assert (got - want).norm() < tolerance * want.norm()


def test_cached_attention_goes_on_where_it_stopped(place):
    q, (k, v) = torch.randn(2, 21, 4, 16, device=place), torch.randn(2, 2, 21, 2, 16, device=place)
    keys, values = torch.zeros(2, 6, 2, 8, 16, device=place)
    table, parts = torch.tensor([[5, 0, 2], [1, 4, 3]], device=place), []
    for start, end in [(0, 13), (13, 14), (14, 21)]:
        new = (x[:, start:end] for x in (q, k, v))
        parts.append(ops.cached_attention(*new, keys, values, table.new_full([2], start), table))
    want = torch.nn.functional.scaled_dot_product_attention(
        *(x.transpose(1, 2) for x in (q, k, v)), is_causal=True, enable_gqa=True
    )
    torch.testing.assert_close(torch.cat(parts, 1), want.transpose(1, 2), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("start", "page", "message"), [(-1, 0, "leave room"), (15, 0, "leave room"), (7, 2, "name pages")]
)
def test_a_sequence_that_would_leave_its_cache(capfd, start, page, message):
    new, (keys, values) = torch.ones(1, 2, 1, 16), torch.zeros(2, 2, 1, 8, 16)
    ops.cached_attention(new, new, new, keys.clone(), values.clone(), torch.tensor([6]), torch.tensor([[1, -1]]))
    with pytest.raises(RuntimeError, match="assertion"):
        ops.cached_attention(new, new, new, keys, values, torch.tensor([start]), torch.tensor([[1, page]]))
    assert message in capfd.readouterr().err and not keys.any()


def test_work_on_tokens(place):
    table = torch.randn(7, 40, device=place)
    ids = ops.sample(table.T.reshape(2, 20, 7), top_k=1)
    assert torch.equal(ids.flatten(), table.argmax(0)) and torch.equal(ops.embedding(ids, table), table[ids])
    torch.testing.assert_close(ops.swiglu(table, table + 1), torch.nn.functional.silu(table) * (table + 1))
    with pytest.raises(ValueError, match="no_grad"):
        ops.swiglu(table.requires_grad_(), table)
