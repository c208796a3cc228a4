"""Every public name of the installed Triton's language is supported, or the manual says why it is refused; and each
result has the type that this Triton gives it. It runs under the oldest Triton and under the newest."""

import importlib.util
import inspect
import re
from pathlib import Path

import pytest
from compile_time import evaluate

triton = pytest.importorskip("triton")
tl = triton.language
STANDARD = ["--std", "triton-" + ".".join(triton.__version__.split(".")[:2])]
MANUAL = Path(__file__).resolve().parents[2] / "docs" / "language.md"


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def refused_in_the_manual():
    section = MANUAL.read_text().split("## Refused names")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \| (\w.*) \|$", section, re.MULTILINE)
    return {name for names, _ in rows for name in re.findall(r"`([\w.]+)`", names)}


def missing(tritonc, holder, names):
    questions = [f"hasattr({holder}, '{name}')" for name in names]
    answers = evaluate(tritonc, questions, setup="x = tl.zeros((2, 2), tl.int32)", options=STANDARD)
    return {name for name, answer in zip(names, answers, strict=True) if answer != "True"}


def test_names_of_the_language(tritonc):
    assert {f"tl.{name}" for name in missing(tritonc, "tl", public(tl))} <= refused_in_the_manual()


def test_methods_of_tensors(tritonc):
    assert missing(tritonc, "x", public(tl.tensor)) == set()


def test_names_of_math(tritonc):
    assert missing(tritonc, "tl.math", [name for name in public(tl.math) if name in tl.__all__]) == set()


@pytest.mark.parametrize("holder", ["tl.extra.cuda", "tl.extra.libdevice", "tl.target_info"])
def test_names_of_the_other_modules(tritonc, holder):
    module = importlib.import_module(holder.replace("tl.", "triton.language."))
    names = [
        name for name in public(module) if getattr(getattr(module, name), "__module__", "").startswith(module.__name__)
    ]
    assert names and {f"{holder}.{name}" for name in missing(tritonc, holder, names)} <= refused_in_the_manual()


def test_keywords(tritonc):
    """A call with every keyword fails only at the last one, which is made up."""
    for name in tl.__all__:
        function = getattr(getattr(tl, name), "fn", getattr(tl, name))
        if (
            not (inspect.isfunction(function) or name in ("range", "static_range"))
            or f"tl.{name}" in refused_in_the_manual()
        ):
            continue
        parameters = inspect.signature(function).parameters.values()
        keywords = [p.name for p in parameters if not p.name.startswith("_") and p.kind != p.VAR_POSITIONAL]
        source = f"@triton.jit\ndef kernel():\n    tl.{name}({''.join(f'{k}=0, ' for k in keywords)}made_up=0)"
        assert "no parameter 'made_up'" in tritonc.error(source, *STANDARD, output="ir"), name


TYPES = "int1 int8 uint8 int32 uint32 int64 float16 bfloat16 float32 float64".split()
FORMS = [
    *"x + 1|x * 0.5|x / 2|x % 3|x - b|x / b|x >> 1|tl.where(x > 0, x, 1)|max(x, 1)|tl.cdiv(x, 3)".split("|"),
    *"tl.maximum(x, 0.5)|tl.minimum(x, 1)|tl.maximum(x, x)|tl.minimum(x, b)|tl.clamp(x, 0.0, 1.0)".split("|"),
    *"tl.clamp(x, 0, 1)|tl.clamp(x, b, 1)|tl.fma(x, 2.0, 1.0)|tl.fma(2, x, b)|tl.fdiv(x, 2.0)|tl.fdiv(x, x)".split("|"),
    *"tl.div_rn(x, 2.0)|tl.umulhi(x, 5)|tl.sum(x)|tl.max(x)|tl.min(x, 0, True)[0]|tl.cumsum(x)|tl.cumprod(x)".split(
        "|"
    ),
    *"tl.cumsum(x, dtype=tl.bfloat16)|tl.topk(x, 2)|tl.topk(x, 1)|tl.sort(x)|tl.softmax(x)|x * one()".split("|"),
]
HEADER = "import triton\nimport triton.language as tl\n@triton.jit\ndef one():\n    return 1\n"


def tritons_type(function, capsys):
    """What its front end prints, or None if it refuses the function."""
    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend

    backend, context = make_backend(GPUTarget("cuda", 90, 32)), ir.context()
    options = backend.parse_options({"enable_fp_fusion": True})
    ir.load_dialects(context)
    builtins = backend.get_codegen_implementation(options), backend.get_module_map()
    try:
        ASTSource(function, {}).make_ir(backend.target, options, *builtins, context)
    except (triton.CompilationError, RuntimeError):
        capsys.readouterr()
        return None
    return capsys.readouterr().out.strip()


@pytest.mark.parametrize("type", TYPES)
def test_types_of_results(tritonc, capsys, type):
    setup = f"x, b = tl.zeros((4,), tl.{type}), tl.zeros((4,), tl.bfloat16)"
    kernels = [
        f"@triton.jit\ndef k{i}():\n    {setup}\n    tl.static_print(({f}).dtype)\n" for i, f in enumerate(FORMS)
    ]
    path = tritonc.folder / tritonc.source(HEADER + "".join(kernels), "forms.py")
    spec = importlib.util.spec_from_file_location("forms", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    want = {form: type for i, form in enumerate(FORMS) if (type := tritons_type(getattr(module, f"k{i}"), capsys))}
    got = evaluate(tritonc, [f"({form}).dtype" for form in want], HEADER, setup=setup, options=STANDARD)
    assert len(want) > 15 and dict(zip(want, got, strict=True)) == want
