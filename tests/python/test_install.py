"""Triton's own kernels under `tritonc.install()`, on torch tensors, and the kernels that `torch.compile` generates."""

import pickle
import types
import warnings

import pytest
import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

import tritonc

OFFSET = tl.constexpr(1)


@triton.jit
def scaled(values, factor=2):
    return values * factor + OFFSET


@triton.jit
def update(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, scaled(tl.load(x + i, mask=i < n)) + tl.load(out + i, mask=i < n), mask=i < n)


@pytest.fixture(autouse=True)
def installed():
    tritonc.install()
    yield
    tritonc.uninstall()


def check_update(place, kernel=update, **options):
    x, out = torch.arange(100.0, device=place), torch.ones(100, device=place)
    compiled = kernel[lambda named: (triton.cdiv(100, named["BLOCK"]),)](x, out, 100, **options)
    torch.testing.assert_close(out, 2 * x + 2)
    return compiled


def test_takes_over_and_lets_go(place):
    assert isinstance(check_update(place, BLOCK=32, num_warps=2), tritonc.CompiledKernel)
    tritonc.uninstall()
    assert triton.JITFunction.run.__module__ == "triton.runtime.jit"


def test_tritons_autotune_and_heuristics(place):
    configs = [triton.Config({"BLOCK": block}, num_warps=2) for block in (32, 64)]
    tuned = triton.autotune(configs, key=["n"])(update)
    check_update(place, tuned)
    assert tuned.best_config in configs
    check_update(place, triton.heuristics({"BLOCK": lambda named: triton.next_power_of_2(named["n"])})(update))


def test_a_tuners_later_launches_follow_its_cache():
    hooked = []
    configs = [triton.Config({"BLOCK": block}) for block in (32, 64)]
    tuned = triton.autotune(configs, key=["n"])(update)
    check_update("cpu", tuned)
    (key,) = tuned.cache
    for config in *configs, triton.Config({"BLOCK": 16}, pre_hook=hooked.append):
        tuned.cache[key] = config
        for _ in range(2):
            assert f"[{config.kwargs['BLOCK']}]" in check_update("cpu", tuned).asm["ir"] and tuned.best_config is config
    assert len(hooked) == 2
    tuned[1,](torch.ones(8), torch.ones(8), n=8)
    tuned[1,](torch.ones(8).half(), torch.ones(8), n=8)
    assert len(tuned.cache) == 3


def test_libdevice_types_and_descriptors(place):
    @triton.jit
    def tile(source, out, TYPE: tl.constexpr):
        values = libdevice.tanh(source.load([16, 0])).to(TYPE)
        tl.store(out + tl.arange(0, 16)[:, None] * 32 + tl.arange(0, 32), values)

    x, out = torch.randn(24, 32, device=place), torch.ones(16, 32, device=place)
    tile[1,](TensorDescriptor.from_tensor(x, [16, 32]), out, tl.float16)
    torch.testing.assert_close(out, torch.cat([x[16:].tanh(), 0 * x[:8]]), atol=1e-3, rtol=0)


def test_a_dtype_of_torch_is_a_constant_like_any_other():
    @triton.constexpr_function
    def own(dtype):
        return {torch.float16: tl.float16}.get(dtype, tl.float32)

    @triton.jit
    def tenth(out, DTYPE: tl.constexpr):
        tl.store(out, tl.full((), 0.1, own(DTYPE)) + DTYPE.itemsize * (DTYPE == torch.float32))

    out = torch.zeros(2)
    tenth[1,](out, torch.float16)
    tenth[1,](out[1:], torch.float32)
    assert out.tolist() == [torch.tensor(0.1).half().item(), torch.tensor(4.1).item()]


def test_a_hook_sets_the_blocks_of_descriptors_which_may_pad_with_nan(place):
    def set_blocks(named):
        named["source"].block_shape = [named["B"], 8]

    @triton.autotune([triton.Config({"B": b}, pre_hook=set_blocks) for b in (8, 16)], key=[])
    @triton.jit
    def tile(source, out, B: tl.constexpr):
        tl.store(out + tl.arange(0, B)[:, None] * 8 + tl.arange(0, 8), source.load([0, 0]))

    out = torch.zeros(16, 8, device=place)
    tile[1,](TensorDescriptor.from_tensor(torch.ones(3, 8, device=place), [1, 8], padding="nan"), out)
    assert out[:3].eq(1).all() and out[3:8].isnan().all()


def test_a_kernel_that_is_warmed_up_with_types_runs_on_a_stream(gpu):
    compiled, stream = update.warmup(torch.float32, torch.float32, 64, 64, grid=(1,)), torch.cuda.Stream()
    x, out, graph = torch.ones(64, device=gpu), torch.zeros(64, device=gpu), torch.cuda.CUDAGraph()
    compiled.run(1, 1, 1, 0, compiled.function, compiled.packed_metadata, None, None, None, x, out, 64, 64)
    with torch.cuda.graph(graph, stream=stream), torch.cuda.stream(torch.cuda.Stream()):
        compiled[1, 1, 1](x, out, 64, 64, stream=stream.cuda_stream)
    assert out[0] == 3
    graph.replay()
    raw = types.SimpleNamespace(dtype=out.dtype, data_ptr=out.data_ptr)
    assert update[1,](x, raw, 64, 64, launch_pdl=True).device == 0 and out[0] == 9


def test_a_cooperative_grid_runs_at_once_or_not_at_all(gpu):
    @triton.jit
    def meet(count, out):
        tl.atomic_add(count, 1)
        while tl.atomic_add(count, 0) < tl.num_programs(0):
            pass
        tl.store(out + tl.program_id(0), tl.load(count, volatile=True))

    programs = 2 * torch.cuda.get_device_properties(0).multi_processor_count
    count, out = torch.zeros(1, dtype=torch.int32, device=gpu), torch.zeros(1 << 20, device=gpu)
    meet[programs,](count, out, launch_cooperative_grid=True)
    assert out[:programs].eq(programs).all()
    with pytest.raises(RuntimeError, match="the launch failed"):
        meet[1 << 20,](count, out, launch_cooperative_grid=True)


def test_gluon_goes_to_triton(gpu):
    @gluon.jit
    def seven(out):
        gl.store(out, 7)

    out = torch.zeros(1, dtype=torch.int32, device=gpu)
    assert isinstance(seven[1,](out), triton.compiler.CompiledKernel) and out.item() == 7


def test_tensors_without_data_are_refused():
    with pytest.raises(ValueError, match="'x' has no data"):
        update[1,](torch.ones(4, device="meta"), torch.ones(4), 4, 4)


@triton.jit
def beyond_tritonc(out):
    tl.store(out, type(out.dtype).__name__.count("_") + 0.5)


def test_an_error_or_a_fallback():
    out = torch.zeros(1)
    with pytest.raises(tritonc.CompilationError, match="test_install.py"):
        beyond_tritonc[1,](out)
    tritonc.install(fallback=True)
    with pytest.warns(tritonc.FallbackWarning, match="Triton runs beyond_tritonc"):
        beyond_tritonc[1,](out)
    assert out.item() == 1.5
    assert isinstance(check_update("cpu", BLOCK=32), tritonc.CompiledKernel)


def test_compare(place):
    tritonc.install(compare=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error", tritonc.DifferenceWarning)
        check_update(place, BLOCK=32)


@pytest.fixture
def disagree():
    @triton.jit
    def disagree(out, AT: tl.constexpr):
        tl.store(out + AT, 2)

    # Triton's interpreter reads the file, and tritonc the text that the object holds.
    disagree._unsafe_update_src(disagree.src.replace("2)", "3)"))
    tritonc.install(compare=True)
    return disagree


def test_compare_reports_a_difference(disagree):
    with pytest.warns(tritonc.DifferenceWarning, match=r"disagree: 'out' differs in 1 of 4 .* \[1\] .* 3 and Triton 2"):
        disagree[1,](torch.zeros(4, dtype=torch.int32), 1)


@pytest.mark.parametrize("library", [triton, tritonc], ids=lambda library: library.__name__)
def test_compare_checks_the_winner_and_not_the_trials(disagree, library):
    tuned = library.autotune([library.Config({"AT": at}) for at in (0, 1)], key=[])(disagree)
    with pytest.warns(tritonc.DifferenceWarning) as caught:
        tuned[1,](torch.zeros(4, dtype=torch.int32))
    assert len(caught) == 1 and f"at [{tuned.best_config.kwargs['AT']}]" in str(caught[0].message)


def test_compare_checks_what_a_hook_launches_during_a_trial(disagree):
    def hook(named, reset_only=False):
        if not reset_only:
            disagree[1,](torch.zeros(4, dtype=torch.int32), 3)

    configs = [triton.Config({"BLOCK": block}) for block in (32, 64)]
    with pytest.warns(tritonc.DifferenceWarning, match=r"disagree: .* at \[3\]"):
        check_update("cpu", triton.autotune(configs, key=[], pre_hook=hook)(update))


def test_python_dash_m(python):
    source = """
        import sys, numpy, triton, triton.language as tl

        @triton.jit
        def put(out):
            tl.store(out, 7)

        out = numpy.zeros(1)
        print(type(put[1,](out)).__module__, out[0], __name__, sys.argv)
    """
    assert python(source, "-m", "tritonc").finish() == "tritonc._compile 7.0 __main__ ['script.py']"


def test_torch_compile(place, monkeypatch):
    if place == "cpu":
        # Inductor can write Triton for a CPU too, but asks Triton's driver, which has none, for a key to its cache.
        monkeypatch.setattr("torch.utils._triton.triton_hash_with_backend", lambda: "cpu")
    built, compile_ = [], triton.compile
    monkeypatch.setattr(triton, "compile", lambda *given, **named: built.append(compile_(*given, **named)) or built[-1])
    torch.manual_seed(0)
    nn = torch.nn
    layers = nn.Embedding(50, 48), nn.LayerNorm(48), nn.Linear(48, 80), nn.GELU(), nn.Linear(80, 50)
    model, tokens = nn.Sequential(*layers).to(place), torch.randint(50, (37,), device=place)

    def loss(tokens):
        return nn.functional.cross_entropy(model(tokens).cumsum(1), tokens)

    def with_gradients(function):
        value = function(tokens)
        return value, torch.autograd.grad(value, list(model.parameters()))

    compiled = torch.compile(loss, options={"cpu_backend": "triton"})
    torch.testing.assert_close(with_gradients(compiled), with_gradients(loss), atol=1e-4, rtol=1e-4)
    assert len(built) >= 5 and all(isinstance(kernel, tritonc.CompiledKernel) for kernel in built)
    monkeypatch.undo()


@triton.jit
def iterate(x, N: tl.constexpr):
    tile = x + tl.arange(0, N)[:, None] * N + tl.arange(0, N)
    total = tl.load(tile)
    for _ in range(tl.load(x).to(tl.int32)):
        total = total * total + tl.sum(total)
    tl.store(tile, total)


def test_compiling_for_a_gpu_counts_spills_and_does_not_warn(ptxas, monkeypatch):
    monkeypatch.setattr("tritonc._cuda.target", lambda device: "sm_80")
    target = triton.backends.compiler.GPUTarget("cuda", 80, 32)
    sources = [triton.compiler.ASTSource(iterate, {"x": "*fp32", "N": "constexpr"}, {"N": n}) for n in (16, 256)]
    with warnings.catch_warnings(action="error"):
        small, large = (triton.compile(source, target, {"num_warps": 8}) for source in sources)
    assert small.n_spills == 0 and large.n_spills > 0 and ".target sm_80" in small.asm["ptx"]


def test_inductor_can_drop_a_config_that_does_not_fit(monkeypatch):
    monkeypatch.setattr("tritonc._cuda.target", lambda device: "sm_80")

    @triton.jit
    def square(x):
        rows, inner = tl.arange(0, 16), tl.arange(0, 8192)
        wide = tl.load(x + rows[:, None] * 8192 + inner)
        tl.store(x + rows[:, None] * 16 + rows, tl.dot(wide, wide.T))

    source = triton.compiler.ASTSource(square, {"x": "*fp16"})
    with pytest.raises(triton.OutOfResources, match="bytes of shared memory") as caught:
        triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 80, 32), {"unheard_of": 1})
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, tritonc.OutOfResources) and copy.required > copy.limit > 0


def test_current_stream_and_graph_capture(gpu):
    x, out, graph = torch.ones(64, device=gpu), torch.zeros(64, device=gpu), torch.cuda.CUDAGraph()
    update[1,](x, out, 64, 64)
    with torch.cuda.graph(graph):
        update[1,](x, out, 64, 64)
    assert out[0] == 3
    graph.replay()
    assert out[0] == 6


def test_devices_must_agree(gpu):
    with pytest.raises(ValueError, match="'x' is on the CPU, but 'out' is on GPU 0"):
        update[1,](torch.ones(4), torch.ones(4, device=gpu), 4, 4)
    out = torch.zeros(4, device=gpu)
    update[1,](torch.ones(4).pin_memory(), out, 4, 4)
    assert out.tolist() == [3] * 4


def test_cupy(gpu):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.arange(64, dtype="float32")
        update[1,](x, x, 64, 64)
        assert x.tolist() == [3 * i + 1 for i in range(64)]
