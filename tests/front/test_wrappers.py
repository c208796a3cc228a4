"""A decorator between a launch and its kernel is obeyed, or refused."""

import numpy as np
import pytest

SOURCE = """
import functools, nowhere

class Wrapper:
    def __init__(self, fn, scale=3):
        self.fn, self.scale = fn, scale

    def __getitem__(self, grid):
        def launch(*args, **kwargs):
            {launch}
        return launch

def closure(fn):
    return lambda *args, **kwargs: fn[(1,)](*args, **kwargs, SCALE=3)

def patched(fn):
    fn.run = functools.partial(fn.run, SCALE=3)
    return fn

{decorator}
@triton.jit
def kernel(out, other, n, SCALE: tl.constexpr = 2):
    tl.store(out, n * SCALE)

{after}
"""
SAME = "return self.fn[grid](*args, **kwargs)"


def run(tritonc, launch=SAME, decorator="@Wrapper", after="", options=(), status=0):
    source = SOURCE.format(launch=launch, decorator=decorator, after=after)
    arguments = dict(out=np.zeros(1, np.int32), other=np.zeros(1, np.int32), n=5)
    done = tritonc.run(source, arguments, options=options, status=status)
    return done.stderr if status else done["out"][0]


@pytest.mark.parametrize(
    "launch, result",
    [
        (SAME, 10),
        ("print(nowhere.now()); self.fn.run(*args, grid=grid, warmup=False, **kwargs)", 10),
        ("self.fn[grid](*args, **{'SCA' + 'LE': self.scale} | kwargs)", 15),
        ("kwargs.setdefault('SCALE', 4); self.fn[grid](*args, **kwargs)", 20),
        ("self.fn[grid](*args, 7)", 35),
    ],
)
def test_what_a_wrapper_adds_is_taken(tritonc, launch, result):
    assert run(tritonc, launch) == result
    assert run(tritonc, launch, "", "kernel = Wrapper(kernel, 3)") == result


def test_a_function_is_a_wrapper_too(tritonc):
    assert run(tritonc, decorator="@closure") == 15


@pytest.mark.parametrize(
    "launch",
    [
        "self.fn[grid](*args[:2], args[2] + 1)",
        "self.fn[grid](args[1], args[0], args[2])",
        "args[0].zero_(); self.fn[grid](*args)",
        "self.fn[grid](*args); nowhere.scale(args[0])",
        "self.fn[grid](*args); self.fn[grid](*args)",
        "self.fn[(2,)](*args)",
        "self.fn[grid](*args, SCALE=nowhere.scale())",
        "self.fn[grid](*args, **nowhere.settings)",
        "nowhere.launch(self.fn, *args)",
    ],
)
def test_anything_else_is_refused(tritonc, launch):
    assert "k.tri:19:2: error: this decorator may change" in run(tritonc, launch, status=1)
    assert "add -D Wrapper=None" in run(tritonc, launch, "", "kernel = Wrapper(kernel)", status=1)
    assert run(tritonc, launch, options=["-DWrapper=None"]) == 10


def test_a_given_value_that_a_wrapper_changes(tritonc):
    doubles = "self.fn[grid](*args, SCALE=2 * kwargs['SCALE'])"
    assert "it may change 'SCALE'" in run(tritonc, doubles, options=["-DSCALE=2"], status=1)


@pytest.mark.parametrize("decorator, after", [("@nowhere.wrap(1)", ""), ("", "kernel = nowhere.wrap(kernel, 1)")])
def test_a_wrapper_that_is_not_found_is_refused(tritonc, decorator, after):
    message = run(tritonc, SAME, decorator, after, ["-DSCALE=4"], status=1)
    assert "the module 'nowhere' is not found" in message and "add -D wrap=None" in message
    assert run(tritonc, SAME, decorator, after, ["-Dwrap=None"]) == 10


def test_a_replaced_run_method_is_refused(tritonc):
    assert "error: " in run(tritonc, decorator="@patched", status=1)
    assert "other defaults or code" in run(tritonc, decorator="", after="kernel.run = print", status=1)


def test_configs_do_not_make_a_wrapper_a_tuner(tritonc):
    decorator = "def tuner(configs):\n    return Wrapper\n@tuner(configs=[triton.Config({'SCALE': 4})])"
    assert run(tritonc, "self.fn[grid](*args, SCALE=7)", decorator) == 35
    assert "this decorator may change" in run(tritonc, "self.fn[grid](*args[:2], args[2] + 1)", decorator, status=1)


OWN_TUNER = """
import nowhere
from triton.runtime import Autotuner

class Tuner(Autotuner):
    def __init__(self, fn, configs, **others):
        super().__init__(fn, fn.arg_names, configs, [], None, None, **others)
        {start}

    def run(self, *args, **kwargs):
        nowhere.log(self.keys, len(args))
        {launch}

def tuner(configs):
    {make}
    return lambda fn: Tuner(fn, configs{extra})

@tuner(configs=[triton.Config(dict(SCALE=n)) for n in (2, 3)])
@triton.jit
def kernel(out, n, SCALE: tl.constexpr):
    tl.store(out, n * SCALE)
"""
ONLY_TUNES = dict(start="pass", launch="return super().run(*args, **kwargs)", make="pass", extra="")


def run_tuned(tritonc, source, options=(), status=0):
    done = tritonc.run(source, dict(out=np.zeros(1, np.int32), n=5), options=options, status=status)
    return done.stderr if status else done["out"][0]


@pytest.mark.parametrize(
    "launch", [ONLY_TUNES["launch"], "done = self.fn.run(*args, **kwargs, **self.best().all_kwargs()); return done"]
)
def test_a_subclass_of_the_tuner_that_only_tunes(tritonc, launch):
    assert run_tuned(tritonc, OWN_TUNER.format(**ONLY_TUNES | dict(launch=launch))) == 10


@pytest.mark.parametrize(
    "part, text",
    [
        ("launch", "return super().run(args[0], args[1] + 1, **kwargs)"),
        ("launch", "args = (args[0], 1); return super().run(*args, **kwargs)"),
        ("launch", "kwargs['n'] = 1; return super().run(*args, **kwargs)"),
        ("launch", "return self.fn.run(*args, **kwargs, SCALE=7)"),
        ("launch", "args[0].zero_(); return super().run(*args, **kwargs)"),
        ("launch", "super().run(*args, **kwargs); nowhere.double(args[0])"),
        ("launch", "super().run(*args, **kwargs); super().run(*args, **kwargs)"),
        ("launch", "for _ in range(2): super().run(*args, **kwargs)"),
        ("launch", "return nowhere.launch(self.fn, args, kwargs)"),
        ("start", "self.configs = self.configs[1:]"),
        ("make", "configs = nowhere.usable(configs)"),
        ("make", "configs.pop(0)"),
        ("make", "for config in configs: config.kwargs['SCALE'] *= 2"),
        ("extra", "[1:]"),
        ("extra", ", prune_configs_by=nowhere.pruning"),
    ],
)
def test_one_that_may_do_more_is_refused(tritonc, part, text):
    source = OWN_TUNER.format(**ONLY_TUNES | {part: text})
    assert "add -D tuner=None" in run_tuned(tritonc, source, status=1)
    assert run_tuned(tritonc, source, ["-Dtuner=None", "-DSCALE=3"]) == 15


def test_configs_do_not_excuse_a_decorator_that_is_not_followed(tritonc):
    decorator = "def tuner(configs):\n    return lambda fn: nowhere.wrap(fn)\n@tuner(configs=[triton.Config({})])"
    assert "it is not known to be a tuner" in run(tritonc, decorator=decorator, status=1)


def test_a_tuner_that_is_not_found_is_refused(tritonc):
    decorator = "@nowhere.tuner(configs=[triton.Config({'SCALE': 4})])"
    assert "add -D tuner=None" in run(tritonc, decorator=decorator, status=1)
    assert run(tritonc, decorator=decorator, options=["-Dtuner=None", "-DSCALE=4"]) == 20


def test_a_wrapper_that_is_assigned_and_not_followed(tritonc):
    after = "class Own(triton.KernelInterface): pass\nkernel = Own(kernel)"
    assert "this decorator may change" in run(tritonc, decorator="", after=after, options=["-DSCALE=4"], status=1)
