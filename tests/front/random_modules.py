"""Random modules, for comparing the compile-time interpreter with CPython.

    random_modules.py FIRST_SEED COUNT [TRITONC]

Each value that a module ends with must be CPython's, or a located error. Half of the modules call `hidden`, which
CPython has and the compiler cannot read, and which changes and keeps whatever it is given.
"""

import contextlib
import random
import re
import subprocess
import sys
import tempfile
import textwrap
import tracemalloc
import types
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

HIDDEN = """
yes, no, three, kept, other, plugin, v = True, False, 3, [], "other", "plugin", "v"
def call(function, *arguments): return function(*arguments)
def keep(thing): kept.append(thing); return thing
def same(thing): return thing
def fail(): raise KeyError("k")
def bump(thing):
    if isinstance(thing, list): thing.append(7)
    elif isinstance(thing, dict): thing["a"] = 77
    elif isinstance(thing, tuple): [bump(item) for item in thing if not isinstance(item, int | str)]
    else: thing.v = 777
def fire():
    for thing in kept: thing(1) if callable(thing) else bump(thing)
class context:
    __enter__ = lambda self: 4
    __exit__ = lambda self, kind, *rest: kind is KeyError
"""

OTHER = """
v = 1
table = {"a": 1}
items = [1]
def get(): return v + table["a"] + len(items)
def put(n):
    global v
    v = n
"""

PLUGIN = "import other\nother.v += 10\nother.table['a'] = 20\nfrom other import items\nitems.append(3)\nname = 1"

START = """
import enum, functools, importlib, itertools, math, sys, other
from dataclasses import dataclass, field
from typing import NamedTuple
i0, i1, i2, x0, s0, s1 = 1, -7, 12, 2.5, "ab c", "né1"
l0, l1, l2, d0, d1, u0 = [1, 2], [3], [5, 4, 6], {"a": 1}, {"a": 2, "b": 3}, {1, 9}
n0, t0, b0 = [l0, l1], (1, 2), False
def f0(p): return p + 1
def f1(p): return p * i0
def g0(p): p.append(1); return p
class C0:
    v = 1
    def __init__(self, v=2): self.w = v
    def get(self): return self.v + self.w
    def put(self, v): self.v = v; return v
class C1(C0): pass
class C2(C0):
    def get(self): return 2 * super().get()
class E0(enum.Enum): A = 0; B = 1
class E1(enum.IntEnum): A = 1; B = 2
@dataclass
class R0: a: int; b: list = field(default_factory=list)
class R1(NamedTuple): a: int; b: list = l0
def same(m): return m
def info(m, name): setattr(m, name, 55)
class Finder:
    def get(self, name): return sys.modules[name]
    def load(self, name): self.found = importlib.import_module(name); return self.found
o0, o1, r0, it0 = C0(), C1(3), R0(1), iter(l2)
"""
START_CODE = compile(START, "start", "exec")
PRINTED = [
    *"i0 i1 i2 x0 s0 s1 l0 l1 l2 d0 d1 n0 t0 b0".split(),
    "sorted(u0)",
    "o0.get()",
    "o1.v",
    "C1.v",
    "other.get()",
]

# A capital in braces stands for one of these. The first few of each have no braces, or only those of variables.
GRAMMAR = {
    "i": "i0 ¦ i1 ¦ i2",
    "l": "l0 ¦ l1 ¦ l2",
    "d": "d0 ¦ d1",
    "s": "s0 ¦ s1",
    "f": "f0 ¦ f1",
    "o": "o0 ¦ o1",
    "c": "C0 ¦ C1 ¦ C2",
    "K": "'a' ¦ 'b' ¦ 'c'",
    "N": "0 ¦ 1 ¦ 2 ¦ -1 ¦ 3",
    "Z": """KeyError ¦ IndexError ¦ ValueError ¦ LookupError ¦ ZeroDivisionError ¦ ArithmeticError ¦ Exception
        ¦ TypeError ¦ AttributeError ¦ NameError""",
    "M": "E0.A ¦ E0.B ¦ E1.A ¦ E1.B ¦ E0({N}) ¦ E1['B'] ¦ list(E0)[{N}]",
    "I": """{i} ¦ {N} ¦ {i} ¦ 1250 ¦ ({I} + {I}) ¦ ({I} - {B}) ¦ ({I} * {N}) ¦ ({I} // {I}) ¦ ({I} % {I})
        ¦ ({I} >> {N}) ¦ ~{I} ¦ ({I} or {I}) ¦ ({I} and {I}) ¦ ({I} if {B} else {I}) ¦ len({L}) ¦ len({S})
        ¦ len({D}) ¦ {L}[{N}] ¦ {D}[{K}] ¦ {D}.get({K}, {I}) ¦ {L}.pop() ¦ {D}.pop({K}) ¦ {D}.setdefault({K}, {I})
        ¦ {f}({I}) ¦ {o}.get() ¦ {o}.put({I}) ¦ {o}.v ¦ {c}.v ¦ {c}({I}).get() ¦ {M}.value ¦ sum({Q}) ¦ max({Q})
        ¦ min({I}, {I}, key={f}) ¦ round({X}) ¦ round({I}, -{N}) ¦ int({X}) ¦ int({S}) ¦ abs({I})
        ¦ ({I}).bit_length() ¦ {S}.find({S}) ¦ {L}.index({I}) ¦ {L}.count({I}) ¦ next(it0, {I}) ¦ ({i} := {I})
        ¦ other.v ¦ other.get() ¦ getattr({A}, 'v', {I}) ¦ math.floor({X}) ¦ math.gcd({I}, {I})
        ¦ divmod({I}, {I})[{N}] ¦ r0.a ¦ R1({I}).a ¦ R1(1)._replace(a={I})[0] ¦ (2**53 + {N}) ¦ (E1.A + {I})
        ¦ functools.reduce(lambda a, b: a - b, {Q}) ¦ functools.partial({f}, {I})() ¦ (lambda a=({I}): a + {i})()""",
    "X": """x0 ¦ 0.5 ¦ -2.5 ¦ 1e16 ¦ ({I} / {I}) ¦ ({X} // {X}) ¦ ({X} % {I}) ¦ ({X} * {I}) ¦ round({X}, {N})
        ¦ float({S}) ¦ float({I}) ¦ math.sqrt({I}) ¦ ({X} ** {N}) ¦ abs({X}) ¦ -{X}""",
    "S": """{s} ¦ ' 1_0 ' ¦ '' ¦ 'b' ¦ 'É\\t' ¦ ({S} + {S}) ¦ {S}[{N}] ¦ {S}[{N}:] ¦ {S}[::-1] ¦ ({S} * {N})
        ¦ {S}.upper() ¦ {S}.strip() ¦ {S}.replace({S}, {S}) ¦ {S}.join({S}.split()) ¦ '-'.join({S}.split({S}, {N}))
        ¦ str({A}) ¦ repr({A}) ¦ format({A}) ¦ format({A}, {F}) ¦ format({X}, {F}) ¦ ('%s %3d' % ({A}, {X}))
        ¦ ('%5.2f|%r' % ({I}, {A})) ¦ '{0:>4}'.format({A}) ¦ {M}.name ¦ type({A}).__name__ ¦ {f}.__name__ ¦ hex({I})
        ¦ max({S}, {S})""",
    "F": "'5' ¦ '<5' ¦ '05' ¦ '.2' ¦ '.1f' ¦ '08.2e' ¦ 'g' ¦ 'd' ¦ '#x' ¦ '+d' ¦ '>4s' ¦ '<05' ¦ ','",
    "B": """b0 ¦ True ¦ False ¦ (not {A}) ¦ bool({A}) ¦ ({I} < {I} <= {I}) ¦ ({A} == {A}) ¦ ({A} != {A})
        ¦ ({A} is {A}) ¦ ({L} is {L}) ¦ ({o} == {O}) ¦ ({O} < {O}) ¦ ({M} == {I}) ¦ ({M} == {M}) ¦ ({L} == {T})
        ¦ ({L} < {L}) ¦ ({S} < {S}) ¦ ({I} in {Q}) ¦ ({S} in {S}) ¦ ({K} in {D}) ¦ ({I} in u0) ¦ ({I} == {X})
        ¦ any({Q}) ¦ all({f}(a) for a in {Q}) ¦ isinstance({A}, {Y}) ¦ hasattr({A}, 'v') ¦ hasattr({A}, 'real')
        ¦ callable({A}) ¦ {S}.startswith({S}) ¦ {S}.endswith({S}) ¦ {S}.isdigit() ¦ (r0 == R0({I})) ¦ ({B} and {B})
        ¦ ({B} or {B}) ¦ issubclass({c}, {c})""",
    "Y": "int ¦ bool ¦ str ¦ list ¦ tuple ¦ set ¦ (float, dict) ¦ {c} ¦ E0 ¦ enum.Enum ¦ object ¦ R1",
    "L": """{l} ¦ {l} ¦ n0[{N}] ¦ [{I}, {I}] ¦ ({L} + {L}) ¦ {L}[{N}:] ¦ {L}.copy() ¦ list({Q})
        ¦ sorted({Q}, reverse={B}) ¦ sorted({Q}, key=lambda a: a % 2, reverse={B})
        ¦ [a + {I} for a in {Q} if a != {I}] ¦ [*{Q}, {I}] ¦ g0({L}) ¦ ({L} if {B} else {L}) ¦ ({L} or {L}) ¦ r0.b
        ¦ R1(1).b ¦ other.items ¦ max({L}, {L}) ¦ [h() for h in [lambda: a for a in {Q}]]
        ¦ [a * b for a in {Q} for b in {L}]""",
    "Q": """{l} ¦ range(3) ¦ t0 ¦ it0 ¦ u0 ¦ {L} ¦ {D}.values() ¦ map({f}, {Q}) ¦ filter(None, {Q}) ¦ reversed({L})
        ¦ (a + {I} for a in {Q}) ¦ (a * b for a, b in zip({Q}, {Q})) ¦ (a + b for a, b in enumerate({Q}, {N}))
        ¦ range({N}, 5)[::{N}] ¦ itertools.chain({Q}, {Q}) ¦ (u0 & set({Q})) ¦ (u0 ^ set({Q}))
        ¦ (a.value for a in E1)""",
    "D": "{d} ¦ {d} ¦ other.table ¦ dict({D}, c={I}) ¦ ({D} | {D}) ¦ {D}.copy() ¦ dict(zip('ab', {Q}))",
    "T": "t0 ¦ () ¦ tuple({Q}) ¦ ({I}, {I})",
    "U": """sys.modules[hidden.other] ¦ importlib.import_module(hidden.other) ¦ Finder().get(hidden.other)
        ¦ Finder().load(hidden.other) ¦ same({U}) ¦ hidden.same({U}) ¦ [{U}][0] ¦ (lambda: {U})() ¦ dict(a={U}).get('a')
        ¦ ({U} or None)""",
    "O": "{o} ¦ {o} ¦ {c}({I})",
    "A": """{i} ¦ None ¦ {o} ¦ {I} ¦ {X} ¦ {S} ¦ {B} ¦ {L} ¦ {T} ¦ {D} ¦ {M} ¦ {O} ¦ {Q} ¦ {f} ¦ {c} ¦ r0 ¦ R1(1)
        ¦ frozenset(u0)""",
    # Statements that may stand in a function too.
    "W": """{l}.append({N}) ¦ {d}[{K}] = {i} ¦ {L}.append({I}) ¦ {L}.extend({L}) ¦ {L}.insert({N}, {I})
        ¦ {L}.remove({I}) ¦ {L}.sort() ¦ {L}.reverse() ¦ {L}[{N}] = {I} ¦ {L}[{I}] += {I} ¦ {D}[{K}] = {I}
        ¦ {D}.update({D}) ¦ {O}.v = {I} ¦ {o}.w += {I} ¦ {c}.v = {I} ¦ setattr({o}, 'v', {I}) ¦ other.v = {I}
        ¦ other.put({I}) ¦ {f}({I}) ¦ u0.add({I}) ¦ n0[{N}] = {L} ¦ r0.a = {I} ¦ type({o}).v = {I}
        ¦ if {B}:⏎ {W}⏎else:⏎ {W} ¦ assert {B} ¦ if {B}: raise {Z}('x')
        ¦ for a in {Q}:⏎ {W}⏎ if a == {I}: break⏎else:⏎ {W} ¦ try:⏎ {W}⏎ {W}⏎except {Z}:⏎ {W}⏎finally:⏎ {W}
        ¦ a = {L}⏎a += [{I}] ¦ a = {D}⏎a |= {D}""",
    "V": """{i} = {N} ¦ {l} = {l} ¦ {i} = {I} ¦ {i} = {I} ¦ {i} += {I} ¦ {l} = {L} ¦ {l} += {L} ¦ {l} *= {N}
        ¦ {d} = {D} ¦ {s} = {S} ¦ {s} = {S} ¦ x0 = {X} ¦ b0 = {B} ¦ b0 = {B} ¦ t0 = {T} ¦ {o} = {O}
        ¦ it0 = iter({Q}) ¦ {W} ¦ {W} ¦ {W} ¦ {i}, *{l} = {Q} ¦ {l}[0], {l}[-1] = {l}[::-1][:2] ¦ u0 |= set({Q})
        ¦ r0 = R0({I}, {L}) ¦ del {i} ¦ import plugin ¦ from plugin import name
        ¦ from other import v as {i}, items as {l} ¦ if {B}:⏎ {V}⏎ {V}⏎else:⏎ {V} ¦ if {B}:⏎ {V}
        ¦ for {i} in {Q}:⏎ {V} ¦ try:⏎ {V}⏎ {V}⏎except {Z}:⏎ {V}⏎except ({Z}, {Z}) as e:⏎ s0 = str(e)⏎else:⏎ {V}
        ¦ def {f}(p):⏎ {W}⏎ return p + {I} ¦ def {f}(p, q=[]):⏎ q.append(p)⏎ return len(q)
        ¦ def {f}(p):⏎ global i0, i1, i2, l0, l1⏎ {i} += p⏎ {W}⏎ return {I}
        ¦ def {f}(p):⏎ try:⏎  return {I}⏎ except {Z}:⏎  return p⏎ finally:⏎  {W}
        ¦ def make(n):⏎ def step(p):⏎  nonlocal n⏎  n += p⏎  return n⏎ return step⏎{f} = make({I})
        ¦ def twice(h):⏎ @functools.wraps(h)⏎ def go(p): return h(h(p))⏎ return go⏎@twice⏎def {f}(p): return p + {I}
        ¦ def noted(h):⏎ {W}⏎ return h⏎@noted⏎def {f}(p): return {I}
        ¦ @functools.cache⏎def {f}(p):⏎ {W}⏎ return p + {i} ¦ def {f}(p):⏎ yield {I} ¦ {f} = {o}.put
        ¦ class {c}({c}):⏎ {P}⏎ {P}⏎{o} = {O} ¦ class C1(C1, C2):⏎ {P}⏎o1 = C1()
        ¦ class E0(enum.Enum): A = enum.auto(); B = {I}
        ¦ class E1(enum.IntFlag): A = 1; B = 2⏎{i} = int(E1.A | E1.B) ¦ class E0(str, enum.Enum): A = 'b'; B = {S}
        ¦ match {I}:⏎ case 1: {i} = 5⏎ case {i}: pass""",
    "P": """v = 4 ¦ w = {i} ¦ v = {I} ¦ def get(self): return super().get() + {I}
        ¦ def __bool__(self): return self.v > {N} ¦ def __len__(self): return {N}
        ¦ def __eq__(self, other): return {B} ¦ def __lt__(self, other): return self.w < other.w
        ¦ def __str__(self): return {S} ¦ def __getattr__(self, name): return 9 ¦ def __call__(self): pass
        ¦ def __setattr__(self, name, value): super().__setattr__(name, value + 1)
        ¦ def __init__(self, v=0):⏎ super().__init__(v + 1)⏎ {W} ¦ @property⏎def v(self): return {I}
        ¦ @classmethod⏎def put(cls, v):⏎ cls.v = v⏎ return v ¦ @staticmethod⏎def get(): return {I}
        ¦ def __init_subclass__(cls): cls.v = {I} ¦ __v = {N}⏎def get(self): return self.__v""",
}
WITH_HIDDEN = {
    "I": """hidden.three ¦ hidden.call({f}, {I}) ¦ hidden.same({I}) ¦ hidden.fail() ¦ (hidden.three or True)
        ¦ hidden.call({o}.put, 8)""",
    "B": "hidden.yes ¦ hidden.no ¦ hidden.yes ¦ hidden.no ¦ (hidden.no and {B}) ¦ (hidden.no or {B})",
    "L": "hidden.same({L}) ¦ hidden.keep({L})",
    "W": """hidden.bump({L}) ¦ hidden.bump({D}) ¦ hidden.bump({O}) ¦ hidden.bump({c}) ¦ hidden.bump(other)
        ¦ hidden.keep({f}) ¦ hidden.fire() ¦ hidden.fire() ¦ hidden.fail() ¦ hidden.bump(({L}, 1))
        ¦ hidden.call(lambda: {I}) ¦ hidden.call(list, it0) ¦ hidden.same(other).v = {I} ¦ globals()['{i}'] = {I}
        ¦ exec('{i} = 6', globals()) ¦ with hidden.context():⏎ {W}⏎ {W} ¦ if hidden.yes:⏎ {W} ¦ if hidden.no:⏎ {W}
        ¦ setattr({U}, hidden.v, {N}) ¦ info({U}, hidden.v) ¦ hidden.bump({U}) ¦ vars({U})[hidden.v] = 8
        ¦ {U}.v = 9 ¦ {U}.items.append(2) ¦ importlib.import_module(hidden.plugin)""",
    "V": """@hidden.keep⏎def {f}(p):⏎ {W}⏎ return p ¦ with hidden.context() as {i}:⏎ {V}⏎ {V}
        ¦ if hidden.yes:⏎ {V}⏎else:⏎ {V} ¦ if hidden.no:⏎ {V} ¦ try:⏎ {V}⏎ hidden.fail()⏎ {V}⏎except KeyError:⏎ {V}""",
}
LEAVES = 3


def alternatives(text: str) -> list[str]:
    return [one.strip().replace("⏎", "\n") for one in text.split("¦")]


def expand(rng: random.Random, symbol: str, depth: int, hides: bool) -> str:
    choices = alternatives(GRAMMAR[symbol])
    if depth <= 0 or (symbol not in "VWP" and rng.random() < 0.3):
        choices = choices[: 2 if symbol in "VWTO" else LEAVES]
    elif hides and symbol in WITH_HIDDEN and rng.random() < 0.1:
        choices = alternatives(WITH_HIDDEN[symbol])

    def line_of(line: str) -> str:
        margin = "\n" + line[: len(line) - len(line.lstrip())]
        return re.sub(r"\{([A-Za-z])\}", lambda m: expand(rng, m[1], depth - 1, hides).replace("\n", margin), line)

    return "\n".join(map(line_of, rng.choice(choices).split("\n")))


class Endless(BaseException):
    """A module has run for too long or grown too large, as one does that appends to the list that it goes through."""


def run_python(source: str) -> dict[str, object]:
    """The names that START and the source leave. The modules that they import are found in sys.path."""
    steps = iter(range(5000))

    def count(frame: types.FrameType, event: str, argument: object) -> Any:
        if next(steps, None) is None or tracemalloc.get_traced_memory()[0] > 1 << 17:
            raise Endless
        return count if frame.f_code.co_filename == "k" else None

    module = sys.modules["k"] = types.ModuleType("k")
    tracer = sys.gettrace()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            exec(START_CODE, vars(module))
            code = compile(source, "k", "exec")
            tracemalloc.start()
            sys.settrace(count)
            exec(code, vars(module))
    finally:
        sys.settrace(tracer)
        tracemalloc.stop()
        for name in ("k", "hidden", "other", "plugin"):
            sys.modules.pop(name, None)
    return vars(module)


def generate(seed: int) -> tuple[str, dict[str, object]]:
    """A module that CPython runs to its end, and the text of each value there. Most statements that raise an
    exception are put in a `try`."""
    rng = random.Random(seed)
    hides = seed % 2 == 1
    source = "import hidden\n" * hides
    for _ in range(rng.randint(3, 12)):
        statement = expand(rng, "V", rng.randint(2, 4), hides) + "\n"
        handlers = f"except {expand(rng, 'Z', 1, False)}:\n i0 = 100\nexcept Exception:\n i1 = 200\n"
        for form in (statement, f"try:\n{textwrap.indent(statement, ' ')}{handlers}"):
            try:
                run_python(source + form)
            except (KeyError, IndexError, ValueError, ArithmeticError, AssertionError, NameError):
                continue
            except (Endless, Exception):
                if rng.random() < 0.2:
                    continue
            else:
                source += form
            break
    source += "".join(f"try: R{k}_ = str({value})\nexcept Exception: R{k}_ = ''\n" for k, value in enumerate(PRINTED))
    with contextlib.suppress(Endless):
        names = run_python(source)
        return START + source, {str(k): names[f"R{k}_"] for k in range(len(PRINTED))}
    return "", {}


def compare(seed: int, tritonc: str, folder: Path) -> Counter[str]:
    """How many values were right, and how many refused. Asserts that none is wrong."""
    source, wanted = generate(seed)
    kernels = "".join(
        f"@triton.jit\ndef k{k}(): tl.static_print('=', {k}, R{k}_ == {text!r})\n" for k, text in wanted.items()
    )
    (folder / "k.tri").write_text(source + kernels)
    done = subprocess.run([tritonc, "check", "k.tri"], cwd=folder, capture_output=True, text=True, errors="replace")
    verdicts = dict(re.findall(r": note: = (\d+) (\w+)", done.stderr))
    refusals = len(re.findall(r"^k\.tri:\d+:\d+: error: ", done.stderr, re.MULTILINE))
    wrong = {PRINTED[int(k)]: wanted[k] for k, verdict in verdicts.items() if verdict != "True"}
    story = f"seed {seed}:\n{source.removeprefix(START).partition('try: R0_')[0]}"
    assert not wrong, f"{story}\nthe compiler's values are not {wrong}"
    assert done.returncode in (0, 1) and len(verdicts) + refusals == len(wanted), story + done.stderr
    return Counter(
        {
            f"{kind} {'with' if seed % 2 else 'without'} hidden code": count
            for kind, count in (("right", len(verdicts)), ("refused", refusals))
        }
    )


def campaign(seeds: range, tritonc: str) -> tuple[Counter[str], list[str]]:
    """The counts, and the story of each module that went wrong."""
    counts: Counter[str] = Counter()
    failures = []
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as elsewhere:
        for place, name, text in ((elsewhere, "hidden", HIDDEN), (folder, "other", OTHER), (folder, "plugin", PLUGIN)):
            Path(place, f"{name}.py").write_text(text)
        sys.path[:0] = [folder, elsewhere]
        for seed in seeds:
            try:
                counts += compare(seed, tritonc, Path(folder))
            except AssertionError as error:
                failures.append(str(error))
        del sys.path[:2]
    return counts, failures


if __name__ == "__main__":
    first, number = int(sys.argv[1]), int(sys.argv[2])
    command = Path(sys.argv[3] if len(sys.argv) > 3 else "build/tritonc").resolve()
    totals, stories = campaign(range(first, first + number), str(command))
    print(*stories, f"{len(stories)} modules went wrong; values: {dict(sorted(totals.items()))}", sep="\n\n")
    sys.exit(bool(stories))
