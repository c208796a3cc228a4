"""A config that early_config_prune rules out, or that needs its pre_hook, is not used."""

import ctypes
import shlex

import numpy as np
import pytest

TOTAL = """
import nowhere

def prune(configs, args, **others):
    return [c for c in configs if c.kwargs["BLOCK"] >= LEAST][:2]

@triton.autotune([triton.Config({"BLOCK": b}) for b in (16, 64, 256)], key=["n"],
                 prune_configs_by={"early_config_prune": prune})
@triton.jit
def total(out: "*i32", n: tl.int32, BLOCK: tl.constexpr):
    tl.store(out, tl.sum((tl.arange(0, BLOCK) < n).to(tl.int32)))
"""
BY_SIZE = TOTAL.replace("LEAST", "args['n']")
TUNE = ["--grid", 1, "--time", 1, "--warm-cache", "out=zeros:i32:1", "-o", "k.tuning"]


def total(tritonc, source, n, **options):
    return tritonc.run(source, {"out": np.zeros(1, np.int32), "n": n}, **options)


def test_a_run_prunes_by_its_arguments(tritonc):
    assert total(tritonc, BY_SIZE, 100)["out"][0] == 100
    assert total(tritonc, TOTAL.replace("LEAST", "others['n']"), 17)["out"][0] == 17
    assert "leaves 'total' no config" in total(tritonc, BY_SIZE, 1000, status=1).stderr


def test_a_compilation_prunes_by_what_it_knows(tritonc):
    assert "BLOCK=64" in tritonc(tritonc.source(TOTAL.replace("LEAST", "50")), "-o", "k.ir").stderr


@pytest.mark.parametrize("least", ["args['n']", "nowhere.least"])
def test_a_choice_that_cannot_be_made_is_left_to_the_user(tritonc, least):
    assert "k.tri:7:" in tritonc.error(TOTAL.replace("LEAST", least), output="ir").splitlines()[0]
    tritonc("k.tri", "-D", "BLOCK=256", "-o", "k.ir")
    assert "BLOCK=16" in tritonc("k.tri", "-D", "early_config_prune=None", "-o", "k.ir").stderr


def test_tune_records_only_what_is_allowed(tritonc):
    tritonc("tune", tritonc.source(BY_SIZE), *TUNE, "n=100")
    assert "BLOCK=256" in (tritonc.folder / "k.tuning").read_text()
    shown = tritonc("tune", "k.tri", *TUNE, "n=40", "--try", "BLOCK=16,32,128").stdout
    assert shown.count("early_config_prune rules it out") == 2 and "best:  BLOCK=128" in shown
    assert "none of the 1 configs" in tritonc("tune", "k.tri", *TUNE, "n=41", "--config", "BLOCK=16", status=1).stderr
    unknown = tritonc.source(TOTAL.replace("LEAST", "nowhere.least"))
    assert "it cannot be known which configs" in tritonc("tune", unknown, *TUNE, "n=42", status=1).stderr


def test_a_tuned_function_takes_only_the_sizes_at_which_its_configs_are_allowed(tritonc):
    records = "tritonc-tuning 1\nkernel total\ndevice cpu any\nn=10 => BLOCK=16\nn=50 => BLOCK=16\nn=200 => BLOCK=256\n"
    tritonc(tritonc.source(BY_SIZE), "--tuned", tritonc.source(records, "k.tuning"), "-t", "cpu", "-g", 1, "-o", "k.so")
    function = ctypes.CDLL(str(tritonc.folder / "k.so")).total
    for n, is_taken in [(10, True), (200, True), (20, False), (50, False), (300, False)]:
        out = ctypes.c_int(0)
        assert (function(None, ctypes.byref(out), n) == 0) == is_taken and out.value == n * is_taken


HOOKED = """
def clear(args, reset_only=False):
    if args["SPLIT"] > 1:
        args["out"].zero_()

@triton.autotune([triton.Config({"SPLIT": s}, pre_hook=OWN) for s in SPLITS], key=[], pre_hook=TUNERS)
@triton.jit
def add(out: "*i32", SPLIT: tl.constexpr):
    tl.atomic_add(out, SPLIT)
"""


@pytest.mark.parametrize("own, tuners", [("clear", "None"), ("None", "clear")])
def test_a_config_that_needs_its_hook_is_not_used(tritonc, own, tuners):
    source = HOOKED.replace("OWN", own).replace("TUNERS", tuners)
    assert "SPLIT=1" in tritonc(tritonc.source(source.replace("SPLITS", "(4, 1)")), "-o", "k.ir").stderr
    assert "add -D pre_hook=None" in tritonc("k.tri", "-D", "SPLIT=4", "-o", "k.ir", status=1).stderr
    assert "best:  SPLIT=1" in tritonc("tune", "k.tri", *TUNE).stdout
    assert "add -D pre_hook=None" in tritonc.error(source.replace("SPLITS", "(4, 2)"), output="ir")
    assert "SPLIT=4" in tritonc("k.tri", "-D", "pre_hook=None", "-o", "k.ir").stderr


def test_a_default_is_not_taken_where_unknown_configs_may_set_it(tritonc):
    source = "import nowhere\n@triton.autotune(nowhere.configs, [])\n@triton.jit\ndef k(N: tl.constexpr = 1):\n    pass"
    assert "-D N=" in tritonc.error(source, output="ir")


def test_a_librarys_own_tuner_is_followed(tritonc):
    source = """
    def tuner(configs):
        return triton.autotune(configs[1:], key=[])

    @tuner(configs=[triton.Config({"N": n}) for n in (1, 2)])
    @triton.jit
    def kernel(N: tl.constexpr):
        pass
    """
    assert "N=2" in tritonc(tritonc.source(source), "-o", "k.ir").stderr


FUSED = """
@DECORATOR
@triton.jit
def kernel(x: "*fp32", B: tl.constexpr):
    tl.store(x, tl.load(x) * tl.load(x + 1) + tl.load(x + 2))
"""


@pytest.mark.parametrize("options", [[], ["-D", "B=1"]])
@pytest.mark.parametrize("fuses", [False, True])
def test_a_config_may_turn_fusion_off(tritonc, fuses, options):
    source = FUSED.replace("DECORATOR", f"triton.autotune([triton.Config(dict(B=1, enable_fp_fusion={fuses}))], [])")
    ptx = tritonc.compile(source, *options)
    assert ("mul.rn.f32" in ptx) != fuses


def test_a_heuristic_may_turn_fusion_off(tritonc):
    source = FUSED.replace("DECORATOR", "triton.heuristics(dict(B=lambda a: 1, enable_fp_fusion=lambda a: False))")
    assert "mul.rn.f32" in tritonc.compile(source)


@pytest.mark.parametrize("option", ["launch_cooperative_grid=True", "default_dot_input_precision='ieee'"])
def test_a_config_with_an_option_that_cannot_be_honoured(tritonc, option):
    source = FUSED.replace("DECORATOR", f"triton.autotune([triton.Config(dict(B=1, {option}))], [])")
    assert f"k.tri:1:9: error: the launch option '{option.split('=')[0]}'" in tritonc.error(source)


BY_TARGET = "import torch\n" + TOTAL.replace("LEAST", "(16 if torch.cuda.get_device_capability()[0] > 8 else 64)")


def test_a_tuned_config_must_be_allowed_on_every_target(tritonc):
    records = tritonc.source("tritonc-tuning 1\nkernel total\ndevice sm_90a any\nn=10 => BLOCK=16\n", "k.tuning")
    options = ["--tuned", records, "--ptxas=none"]
    tritonc.compile(BY_TARGET, *options, "-t", "sm_90a", output="o")
    assert "rules out every config" in tritonc.error(BY_TARGET, *options, "-t", "sm_80,sm_90a", output="o")


def test_the_targets_must_agree_on_the_grid(tritonc):
    options = ["-t", "sm_80,sm_90a", "--ptxas=none", "-g"]
    tritonc.compile(BY_TARGET, *options, "cdiv(n, 16)", output="o")
    assert "different grids" in tritonc.error(BY_TARGET, *options, "cdiv(n, BLOCK)", output="o")


def test_missing_types_come_before_a_choice_that_cannot_be_made(tritonc):
    source = BY_SIZE.replace(': "*i32"', "").replace(": tl.int32", "")
    tritonc.compile(source, *shlex.split(tritonc.error(source).splitlines()[0].split("for example:")[1]))
