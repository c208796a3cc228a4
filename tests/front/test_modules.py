"""A module-level value is Python's, or it is unknown."""

import subprocess
import sys

import pytest
import random_modules
from compile_time import evaluate, printed


def value_of(tritonc, header, *options):
    return evaluate(tritonc, ["X"], header, options=options)[0]


@pytest.mark.parametrize(
    "header, want",
    [
        ("X = 1\nX += 2\nY = X\nX = Y * 2\nY = 0", "6"),
        ("import nowhere\nnowhere.explode()\nwhile True: pass\nX = 3", "3"),
        ("L = []\nwhile True:\n    L = L + [1]\nX = 3", "3"),
        ("X = []\nfor i in range(3):\n    X.append(i * i)\nX += [9]\nX[0] = 7", "[7, 1, 4, 9]"),
        ("if triton.__version__ >= '3':\n    X = 1\nelse:\n    X = 2", "1"),
        ("try:\n    from triton.language import nothing\n    X = 1\nexcept ImportError:\n    X = 2", "2"),
        (
            "try:\n    from triton.language.extra.cuda.libdevice import tanh as X\nexcept ImportError:\n    X = 2",
            "tanh",
        ),
        ("import nowhere\nif nowhere.flag:\n    X = 4", "4"),
        ("import nowhere\nif nowhere.flag:\n    from triton import language as X\nelse:\n    X = None", "tl"),
        ("import nowhere\nX = nowhere.flag and False", "False"),
        ("X = hasattr(tl, 'gather'), hasattr(tl, 'nothing')", "(True, False)"),
        ("X = 1\nif __name__ == '__main__':\n    X = 2", "1"),
        ("import os\nX = os.environ.get('NOT_SET_ANYWHERE', 'unset')", "unset"),
        (
            "import torch\nX = torch.finfo(torch.float16).max, torch.iinfo(torch.int8).min, torch.version.hip",
            "(65504.0, -128, None)",
        ),
        ("import torch\nX = torch.cuda.get_device_capability()", "(8, 0)"),
        ("from packaging.version import Version\nX = Version(triton.__version__) >= Version('3.10')", "False"),
        ("import enum\nclass Mode(enum.Enum):\n    A = 5\nX = tl.constexpr(Mode.A.value)", "5"),
        ("import functools\n@functools.cache\ndef f(n):\n    return 1 if n < 2 else n * f(n - 1)\nX = f(5)", "120"),
        ("def f():\n    try:\n        return {}['k']\n    except KeyError:\n        return 8\nX = f()", "8"),
        (
            "class A:\n    def __init__(self, n):\n        self.n = n\n"
            "    @property\n    def twice(self):\n        return 2 * self.n\nX = A(4).twice",
            "8",
        ),
    ],
)
def test_module_level_values(tritonc, header, want):
    assert value_of(tritonc, header) == want


@pytest.mark.parametrize(
    "header, asked, definition",
    [
        ("import nowhere\nX = nowhere.size() * 2", "X=VALUE", "X=6"),
        ("import nowhere\nX = nowhere.size() * 2", "X=VALUE", "nowhere.size()=3"),
        ("from nowhere import X", "X=VALUE", "k.X=6"),
        ("import nowhere\nX = 5\nif nowhere.flag:\n    X = 6", "X=VALUE", "nowhere.flag=True"),
        ("import nowhere\nX = [1]\nX.extend(nowhere.more)", "X=VALUE", "X=6"),
        ("try:\n    import nowhere\n    X = 1\nexcept ImportError:\n    X = 2", "X=VALUE", "X=2*3"),
        ("X = [1, 2]\ndel X[:1]", "X=VALUE", "X=6"),
        ("X = {1, 2}\nX.discard(1)", "X=VALUE", "X=6"),
        ("X = 1\ndef set_up():\n    global X\n    X = 2", "X=VALUE", "X=6"),
    ],
)
def test_an_unknown_value_asks_for_a_definition(tritonc, header, asked, definition):
    assert value_of(tritonc, header, "-D", definition) == "6"
    assert f"add -D {asked}" in tritonc("k.tri", "-o", "k.ir", status=1).stderr


@pytest.mark.parametrize(
    "header",
    [
        "L = []\nfor i in range(3):\n L.append(i)\nX = i, L",
        "L = [1, 2, 3]\nlast = L.pop()\nX = last, L",
        "L = [1]\nbefore = len(L)\nL += [2]\nX = L, before",
        "D = {'a': [1]}\nbefore = D['a'][0]\nD['a'][0] = 2\nX = D, before",
        "L = []\ntry:\n L.append(1)\nexcept ValueError:\n pass\nX = L",
        "L = [1, 2]\nif L.pop():\n X = L",
        "L = []\ndef f():\n return len(L) + i\nfor i in range(3):\n L.append(f())\nX = L",
        "N = 1\ndef f():\n return N\nfirst = f()\nclass A:\n n = f()\nN = 2\nX = first, A.n, f()",
        "try:\n def f():\n  return 1\n X = f()\nexcept NameError:\n X = 2",
        "X = 1\nif (X := 5) > 2:\n pass",
        "X = [f() for f in [lambda i=i: i for i in range(3)]]",
        "def f():\n n = 1\n def g(k=n):\n  return k\n n = 2\n return g()\nX = f()",
        "from dataclasses import dataclass\n@dataclass\nclass A:\n a: int\n"
        "@dataclass\nclass B(A):\n b: int = 2\nX = B(5).a, B(5).b",
        "X = '%3s|%03d' % ('a', -3)",
        "D = {'v': 1}\ndef configure():\n D['v'] = 5\nconfigure()\nX = D['v']",
        "L = [1]\nalias = L\nalias += [2]\nX = L",
        "A = 1\ndef start():\n global A\n A = 5\nstart()\nX = A",
        "def outer():\n n = 1\n def inner():\n  nonlocal n\n  n += 4\n inner()\n return n\nX = outer()",
        "class S:\n v = 1\n def set(self, v):\n  self.v = v\ns = S()\ns.set(5)\nS.v = 3\nX = s.v, S().v",
        "def times5(f):\n return lambda: 5 * f()\n@times5\ndef one():\n return 1\nX = one()",
        "R = []\ndef note(c):\n R.append(c.__name__)\n return c\n@note\nclass A: pass\nX = R",
        "try:\n X = {}['x']\nexcept ValueError:\n X = 1\nexcept LookupError:\n X = 5",
        "class Own(KeyError): pass\ndef f():\n try:\n  raise Own(3)\n except KeyError as e:\n  return e.args\nX = f()",
        "L = []\ndef f():\n try:\n  return 1\n finally:\n  L.append(2)\nX = f(), L",
        "import enum\nclass M(enum.Enum):\n A = 0\n B = 0\nX = M.A == 0, bool(M.A), M(0) is M.B, len(M), str(M.B)",
        "import enum\nclass M(enum.Flag):\n A = enum.auto()\n B = enum.auto()\nX = M.A in M.A | M.B, bool(M.A & M.B)",
        "class A:\n def __eq__(self, other):\n  return True\n def __len__(self):\n  return 0\nX = A() != 3, not A()",
        "class A: pass\nX = A() == A(), [1] == (1,), [] is [], 2**53 + 1 == 2.0**53, (2**60 + 1) / 3",
        "X = len('né'), 'né'[1], 'éa'[::-1], 'é'.join('ab'), ' a b '.split(None, 1), 'ab'.replace('', '-')",
        "class A:\n v = 1\nclass B(A): pass\nclass C(A):\n v = 5\nclass D(B, C): pass\nX = D.v",
        "X = round(1290, -2), round(25, -1), round(7, 1), round(2.5), -0.5 // 2, 0.0 // -1",
        "pairs = zip([1, 2], [3, 4])\nX = list(pairs), list(pairs)",
        "D = {}\nkeys = D.keys()\nD['a'] = 1\nX = len(keys)",
        "L = [1]\nfor item in L:\n if item < 3:\n  L.append(item + 1)\nX = L",
        "import functools\nL = []\n@functools.cache\ndef f():\n L.append(1)\nf()\nf()\nX = L",
        "from enum import IntEnum, auto\nclass M(IntEnum):\n A = auto()\n B = 7\n C = auto()\nX = M.A + 0, M.C.value",
        "import collections\nP = collections.namedtuple('Point', 'x, y z', defaults=[7])\n"
        "p = P(1, y=2)\nX = repr(p), p[2], p._replace(x=5).x, P._fields, P._make([1, 2, 3]) == (1, 2, 3)",
        "from collections import namedtuple\nclass P(namedtuple('P', ['a'])):\n"
        " def f(self):\n  return -self.a\nX = P(2).f()",
        "import struct\nX = struct.unpack('<i', struct.pack('<f', -1.5))",
        "import struct\nX = struct.unpack('f', struct.pack('I', 0x3dcccccd))",
        "import struct\nX = list(struct.pack('>2hxe?d', -2, 258, 0.1, 3, 1e-310)), struct.calcsize('bqbl')",
        "from struct import Struct\nX = Struct('!Hb').unpack(Struct('3B').pack(1, 2, 255))",
        "X = 'ab'.removeprefix('a'), 'ab'.removesuffix('a'), 'ab'.removesuffix(''), 'ab'.removesuffix('b')",
        "N = 1\ndef f(n=N):\n return n\nN = 2\nX = f()",
        "X = '{:>3}{{}}{a}'.format(1, a=2.0), f'{True:3}|{0.1 + 0.2!r}'",
    ],
)
def test_evaluation_gives_what_python_does(tritonc, header):
    names = {}
    exec(header, names)
    assert value_of(tritonc, header) == str(names["X"])


@pytest.mark.parametrize(
    "header",
    [
        "L = [1]\nnowhere.shuffle(L)\nX = L[0]",
        "L = [1]\nM = L if nowhere.flag else []\nM.clear()\nX = len(L)",
        "D = {'v': 1}\n@nowhere.register\ndef f():\n D['v'] = 5\nX = D['v']",
        "def f():\n D['v'] = 5\nnowhere.later(f)\nD = {'v': 1}\nnowhere.now()\nX = D['v']",
        "D = {'v': 1}\nif nowhere.flag:\n D['v'] = 5\nX = D['v']",
        "@nowhere.wrap\ndef f():\n return 1\nX = f()",
        "class A(nowhere.Enum):\n v = 1\nX = A.v",
        "class D:\n def __set_name__(s, owner, name):\n  owner.v = 5\nclass A:\n v = 1\n d = D()\nX = A.v",
        "X = 1\nglobals()['X'] = 5",
        "X = 1\nimport sys\nsys.modules[__name__].X = 5",
        "X = 1\nfrom nowhere import *",
        "from nowhere import *\nX = round(2.5)",
        "X = 1\ntry:\n nowhere.f()\n X = 2\nexcept ValueError:\n pass",
        "if nowhere.flag:\n N = 1\ntry:\n X = N\nexcept NameError:\n X = 5",
        "if nowhere.flag:\n max = min\nX = max(1, 5)",
        "if nowhere.flag:\n f = tl.exp\nelse:\n f = None\nX = f is None",
        "if nowhere.flag:\n import math as m\nelse:\n import nowhere as m\nX = m.pi",
        "X = (nowhere.size or True) + 0",
        "import functools\nN = 1\n@functools.cache\ndef f():\n return N\nnowhere.call(f)\nN = 5\nX = f()",
        "def f(n=1):\n return n\nf.__defaults__ = (5,)\nX = f()",
        "N = tl.constexpr(5) if nowhere.flag else 5\nX = isinstance(N, int)",
        "X = 5 if nowhere.flag else 5.0",
        "X = list({3, 1, 2})",
        "X = hasattr('', 'title')",
        "X = b'a'[0]",
        "import struct\nX = len(struct.pack('b', 200))",
        "import struct\nX = len(struct.pack('f', 1e300))",
        "import struct\nX = struct.calcsize('4s')",
        "import importlib.util as u\nX = u.module_from_spec(u.find_spec('math')).pi",
        "X = 'É'.lower()",
        "X = str(tl.constexpr(3))",
        "import math\nmath.pi = 3\nX = math.pi",
        "import os\nif nowhere.flag:\n os.environ['N'] = '5'\nX = os.getenv('N', '1')",
        "from packaging.version import Version\nX = Version('2.1.0+cpu') < Version('2.1')",
    ],
)
def test_what_cannot_be_followed_is_unknown(tritonc, header):
    source = f"import nowhere\n{header}\n@triton.jit\ndef kernel():\n    tl.static_print(X)\n"
    assert "error: 'X' cannot be known" in tritonc.error(source, output="ir")


@pytest.mark.parametrize(
    "header, want",
    [
        ("D = {'v': 1}\nnowhere.log(D['v'], len(D))\nX = D['v']", "1"),
        ("X = 1\nnowhere.call(lambda name: globals().get(name))", "1"),
        ("X = tl.constexpr(5) if nowhere.flag else 5", "5"),
        ("class A:\n v = 1\nnowhere.log(A.v)\nX = A.v", "1"),
        ("import enum\nclass M(enum.Enum):\n A = 1\nnowhere.log(M, M.A)\nX = M.A.value", "1"),
        ("import os\nif nowhere.flag:\n os.environ['M'] = '5'\nos.environ['N'] = '2'\nX = os.getenv('N')", "2"),
        ("import torch\nX = torch.float16 == tl.float16, str(torch.half)", "(False, 'torch.float16')"),
        (
            "N = tl.constexpr(3)\nX = isinstance(N, int), isinstance(N + 1, tl.constexpr), N.value is 3",
            "(False, True, True)",
        ),
    ],
)
def test_what_is_only_read_stays_known(tritonc, header, want):
    assert value_of(tritonc, f"import nowhere\n{header}") == want


def test_random_modules_agree_with_cpython(tritonc):
    counts, failures = random_modules.campaign(range(400), tritonc.path)
    assert not failures, failures[0]
    for kind, floor in (("without", 0.92), ("with", 0.78)):
        right, refused = counts[f"right {kind} hidden code"], counts[f"refused {kind} hidden code"]
        assert right + refused > 3500 and right >= floor * (right + refused), counts


def test_a_module_of_triton_that_is_loaded_by_hand(tritonc):
    header = """import importlib.util
spec = importlib.util.find_spec("triton.language.extra.libdevice")
module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)"""
    assert evaluate(tritonc, ["module.sqrt(4.0).dtype"], header) == ["fp32"]


def test_enums_in_a_kernel(tritonc):
    header = "import enum\nclass M(enum.Enum):\n A = 0\nclass N(enum.IntEnum):\n A = 0\nC = tl.constexpr(M.A)"
    expressions = ["C == 0", "1 if C else 2", "C == N.A", "N.A == 0", "P is C", "P.value == 0", "P.name", "M.A.value"]
    values = evaluate(tritonc, expressions, header, "P: tl.constexpr", options=["-D", "P=M.A"])
    assert values == ["False", "1", "False", "True", "True", "False", "A", "0"]


def test_the_environment_is_an_option(tritonc):
    assert value_of(tritonc, "import os\nX = int(os.getenv('N', '1'))", "--env", "N=7") == "7"
    assert "add --env N=VALUE" in tritonc("k.tri", "-o", "k.ir", env={"N": "5"}, status=1).stderr
    assert printed(tritonc("k.tri", "--env", "N=7", "-o", "k.ir", env={"N": "5"}).stderr) == ["7"]
    assert value_of(tritonc, "import os\nunused = os.environ['PATH']\nX = 1") == "1"


def test_an_unknown_value_spoils_only_its_own_variable_of_the_environment(tritonc):
    header = "import os, nowhere\nfor k, v in {'A': nowhere.a(), 'B': 'b'}.items():\n os.environ.setdefault(k, v)\n"
    assert value_of(tritonc, header + "X = os.getenv('B'), os.getenv('C')") == "('b', None)"
    assert "cannot be known" in tritonc.error(header + "X = os.getenv('A')\n@triton.jit\ndef k():\n X")


def test_a_definition_of_a_parameter_leaves_the_modules_name_alone(tritonc):
    source = """
    N = 4
    TWICE = 2 * N
    @triton.jit
    def own(N: tl.constexpr):
        tl.static_print('=', N, TWICE)
    @triton.jit
    def other():
        tl.static_print('=', N, TWICE)
    """
    assert printed(tritonc(tritonc.source(source), "-D", "N=5", "-o", "k.ir").stderr) == ["5 8", "5 10"]


def test_an_import_may_change_another_module(tritonc):
    tritonc.source("SIZE = 1\nTABLE = {}", "settings.py")
    tritonc.source("import settings\nsettings.SIZE = 5\nsettings.TABLE['a'] = 2", "plugin.py")
    tritonc.source("raise ImportError('no')", "broken.py")
    header = (
        "from settings import SIZE\nimport plugin, settings\ntry:\n import broken\nexcept ImportError:\n broken = 0"
    )
    assert value_of(tritonc, header + "\nX = SIZE, settings.SIZE, settings.TABLE, broken") == "(1, 5, {'a': 2}, 0)"


PATCHES = {
    "X = settings.SIZE": ("import settings\nsettings.SIZE = 5", "5"),
    "X = settings.TABLE": ("from settings import TABLE\nTABLE['a'] = 2", "{'a': 2}"),
    "X = settings.size()": ("import settings\nsettings.size = lambda: 7", "7"),
    "X = os.getenv('PATCHED')": ("import os\nos.environ['PATCHED'] = 'yes'", "yes"),
}


@pytest.mark.parametrize("use", PATCHES)
def test_a_change_from_deep_in_a_large_library(tritonc, use):
    patch, want = PATCHES[use]
    tritonc.source("SIZE = 1\nTABLE = {}\ndef size():\n    return 1", "settings.py")
    tritonc.source(f"# {'x' * 300_000}\nimport plugin", "large.py")
    tritonc.source(patch, "plugin.py")
    assert value_of(tritonc, f"import os, settings, large\n{use}") == want


@pytest.mark.parametrize(
    "patch, use, want",
    [
        ("settings.SIZE = 5", "SIZE", "5"),
        ("settings.OTHER, settings.SIZE = 4, 5", "OTHER", "4"),
        ("settings.SIZE <<= 2", "SIZE", "4"),
        ("setattr(\n    settings,\n    'SI' + 'ZE', 5)", "SIZE", "5"),
        ("settings.Shape.ROWS = 3", "Shape.ROWS", "3"),
        ("settings.resize()", "OTHER", "9"),
        ("alias = settings.TABLE\nalias.append(2)", "TABLE", "[2]"),
        ("settings.OTHER = 5", "SIZE", "1"),
    ],
)
def test_a_library_too_large_to_run_is_searched_as_text(tritonc, patch, use, want):
    settings = "SIZE = OTHER = 1\nTABLE = []\nclass Shape:\n ROWS = 1\ndef resize():\n global OTHER\n OTHER = 9"
    files = {"__init__": "", "settings": settings, "plugin": f"from . import settings\n{patch}"}
    files |= {"large": f"# {'x' * 300_000}\nfrom . import plugin"} | {f"unused{i}": "#" * 3_000_000 for i in range(3)}
    for name, text in files.items():
        tritonc.source(text, f"pkg/{name}.py")
    assert value_of(tritonc, f"from pkg import settings, large\nX = settings.{use}", "-MD", "-MF", "k.d") == want
    assert ("plugin.py" in (tritonc.folder / "k.d").read_text()) == (want != "1")


def test_a_large_library_is_read_only_if_it_may_matter(tritonc):
    tritonc.source("@triton.jit\ndef f():\n    return 1\n@triton.jit\ndef g():\n    return 2", "helpers.tri")
    tritonc.source(f"# {'x' * 300_000}\nimport plugin", "large.py")
    tritonc.source("import helpers\nhelpers.f = helpers.g", "plugin.py")
    for expression, want, reads in [("X", "3", False), ("f'{helpers.f()}'", "2", True)]:
        assert evaluate(tritonc, [expression], "import helpers, large\nX = 3", options=["-MD", "-MF", "k.d"]) == [want]
        assert ("plugin.py" in (tritonc.folder / "k.d").read_text()) == reads


def test_host_code_is_never_run(tritonc):
    assert value_of(tritonc, "import os\nos.system('touch ran')\nopen('ran', 'w')\nX = 1") == "1"
    assert not (tritonc.folder / "ran").exists()


def test_packages(tritonc):
    files = {
        "pkg/__init__.py": "raise SystemExit\nfrom .ops import kernel\nfrom .common import *",
        "pkg/compat.py": "import triton\nimport triton.language as language\nA = 1",
        "pkg/common.py": "__all__ = ['B']\nB = 2\nC = 'hidden'\nfrom pkg import ops",
        "pkg/unused.py": "this is no Python (",
        "pkg/ops/__init__.py": "from . import kernel",
        "elsewhere/extra.tri": "@triton.jit\ndef three():\n    return 3",
        "pkg/ops/kernel.py": """
            C = 4
            import pkg.compat, pkg.unused
            from ..compat import triton, language as lang
            from pkg.common import *
            from .. import B as again
            from extra import three

            @triton.jit
            def kernel():
                lang.static_print('=', pkg.compat.A, B, again, f"{three()}", C)
            """,
    }
    for name, text in files.items():
        tritonc.source(text, name)
    command = ["pkg/ops/kernel.py", "-I", "elsewhere", "-o", "k.ir"]
    assert printed(tritonc(*command, "-MD", "-MF", "k.d").stderr) == ["1 2 2 3 4"]
    depends = (tritonc.folder / "k.d").read_text()
    assert "pkg/compat.py" in depends and "elsewhere/extra.tri" in depends and "unused" not in depends
    assert printed(tritonc(*command, "-D", "pkg.compat.A=9").stderr) == ["9 2 2 3 4"]


def test_kernels_however_they_are_made(tritonc):
    source = """
    import functools, nowhere
    jit = functools.partial(triton.jit, debug=False)

    def plain():
        tl.static_print('=', 'called')
    plain = nowhere.wrap(triton.jit(plain))

    @nowhere.entry()
    @jit
    def partial():
        tl.static_print('=', 'partial')

    def factory(size):
        @triton.jit(do_not_specialize=[])
        def inner():
            tl.static_print('=', size)
    """
    name = tritonc.source(source)
    done = tritonc(name, "-Dwrap=None", "-Dentry=None", "-o", "k.ir")
    assert printed(done.stderr) == ["called", "partial"]
    assert printed(tritonc(name, "-n", "inner", "-D", "size=3", "-o", "k.ir").stderr) == ["3"]
    assert "did you mean 'inner'" in tritonc.error(source, "-n", "iner", output="ir")


HELPERS = {
    "other": "def patch(owner, name):\n    setattr(owner, name, 5)\ndef relay(*given):\n    patch(*given)\n"
    "def use(holder, name):\n    setattr(holder.target, name, 5)",
    "finder": "import sys\ndef patch():\n    for m in list(sys.modules.values()):\n        setattr(m, 'SI' + 'ZE', 5)",
    "getter": "import sys as s\ndef find(name):\n    found = s.modules.get(name)\n    return found",
    "starter": "from .finder import patch\ndef start():\n    patch()",
    "holder": """
        from importlib import import_module as load
        class Patcher:
            def __init__(self, name):
                self.target = load(name)
            def apply(self, **values):
                for name, value in values.items():
                    setattr(self.target, name, value)
        """,
    "chain": """
        from .finder import patch
        class A:
            def first(self): patch()
        class B:
            def second(self, a): a.first()
        class C:
            def third(self, b, a): b.second(a)
        class D:
            def fourth(self): C().third(B(), A())
        """,
    "table": """
        import sys
        class Table:
            def get(self, name): return sys.modules[name]
        def same(thing): return thing
        def info(owner, name): setattr(owner, name, 5)
        """,
    "kinds": "from .finder import patch\nclass Base: pass\nclass Own(Base):\n    def go(self): patch()",
    "found/__init__": "",
    "found/extra": "from .. import settings\nsettings.SIZE = 5",
}
NAME = "'pkg.' + 'settings'"


@pytest.mark.parametrize("padding", [0, 3_000_000])
@pytest.mark.parametrize(
    "patch",
    [
        "from . import settings as s\nsetattr(s, 'SI' + 'ZE', 5)",
        "from . import (\n    other,\n    settings as s,\n)\nvars(s)['SI' + 'ZE'] = 5",
        "import pkg.settings\npkg.settings.__dict__.update(SIZE=5)",
        "import pkg.settings as s\nfor m in [s]:\n    m.__setattr__('size'.upper(), 5)",
        "from . import settings\nfrom .other import patch\npatch(settings, 'size'.upper())",
        "from . import settings\nexec('settings.SI' + 'ZE = 5')",
        "from .settings import own\nown('size'.upper())",
        "from .settings import own\nown.__globals__['size'.upper()] = 5",
        "import sys\nsetattr(sys.modules['pkg.' + 'sett' + 'ings'], 'SI' + 'ZE', 5)",
        "import importlib\nvars(importlib.import_module('.settings', 'pkg')).update(SIZE=5)",
        "import pkg\nsetattr(getattr(pkg, 'sett' + 'ings'), 'SI' + 'ZE', 5)",
        "from .finder import patch\npatch()",
        "from .finder import patch\ndef twice():\n    patch()\ntwice()",
        f"import sys as s\nsetattr(s.modules[{NAME}], 'size'.upper(), 5)",
        f"from sys import modules as all\nnames = vars(all[{NAME}])\nnames['size'.upper()] = 5",
        f"import sys\ntable = sys.modules\ndef f():\n    setattr(table[{NAME}], 'size'.upper(), 5)\nf()",
        f"import sys\nfrom .other import relay as r\nr(sys.modules[{NAME}], 'size'.upper())",
        f"from . import getter, other\nother.patch(getter.find({NAME}), 'size'.upper())",
        "from .starter import start as go\ngo()",
        "import nowhere\ndef f():\n    from .starter import start\n    nowhere.wait().then()\n    start()\nf()",
        "import nowhere\nwith nowhere.quiet():\n    from .finder import patch\n    patch()",
        "import nowhere\nfrom .holder import Patcher\nPatcher(nowhere.name).apply(**nowhere.values)",
        "from .chain import D\nD().fourth()",
        "from . import chain\ngetattr(chain.D(), 'four' + 'th')()",
        "from .finder import patch\nSTEPS = {'a': patch}\nSTEPS['a']()",
        "from .finder import patch\n@lambda f: f()\ndef now():\n    patch()",
        f"from .table import Table\nsetattr(Table().get({NAME}), 'size'.upper(), 5)",
        f"import sys\nfrom .table import same\nsetattr(same(sys.modules[{NAME}]), 'size'.upper(), 5)",
        f"import sys\ndef same(m):\n    return m\nsetattr(same(sys.modules[{NAME}]), 'size'.upper(), 5)",
        f"import sys\nfrom . import table\ntable.info(sys.modules[{NAME}], 'size'.upper())",
        f"import sys, functools\nfunctools.partial(setattr, sys.modules[{NAME}])('size'.upper(), 5)",
        f"import sys\nfind = [lambda: sys.modules[{NAME}]]\nsetattr(find[0](), 'size'.upper(), 5)",
        f"import sys\nsetattr({'[' * 40}sys.modules[{NAME}]{']' * 40}{'[0]' * 40}, 'size'.upper(), 5)",
        "import importlib, json\nimportlib.import_module(json.loads('\"pkg.found.extra\"'))",
        "import importlib\nimportlib.import_module('pkg.' + 'starter').start()",
        "from . import kinds\nfor kind in kinds.Base.__subclasses__():\n    kind().go()",
        f"from .holder import Patcher\nfrom .other import use\nuse(Patcher({NAME}), 'size'.upper())",
        "from unittest import mock\nmock.patch('pkg.settings.SIZE', 5).start()",
        "import importlib\nimportlib.import_module('.found.extra', __package__)",
        "import importlib, pkgutil\nfrom . import found\nfor m in pkgutil.iter_modules(found.__path__):\n"
        "    importlib.import_module('pkg.found.' + m.name)",
    ],
)
def test_a_patch_through_a_computed_name(tritonc, patch, padding):
    """The value is Python's, which is 5, or unknown."""
    own = "\ndef own(name):\n    globals()[name] = 5" if "own" in patch else ""
    files = {"__init__": "", "settings": f"SIZE = 1{own}", "plugin": patch}
    files |= HELPERS | {"large": f"# {'x' * 300_000}\nfrom . import plugin"}
    for name, text in (files | {f"unused{i}": "#" * padding for i in range(3)}).items():
        tritonc.source(text, f"pkg/{name}.py")
    if "nowhere" not in patch:
        script = "from pkg import settings, large; assert settings.SIZE == 5"
        subprocess.run([sys.executable, "-BSc", script], cwd=tritonc.folder, check=True)
    source = "from pkg import settings, large\n@triton.jit\ndef k():\n    tl.static_print('=', settings.SIZE)"
    done = tritonc(tritonc.source(source), "-o", "k.ir", status=None)
    assert printed(done.stderr) == ["5"] if done.returncode == 0 else "SIZE=VALUE" in done.stderr


@pytest.mark.parametrize(
    "patch, use",
    [
        ("sys.modules['settings'].TABLE['a'] = 2", "len(settings.TABLE)"),
        ("sys.modules['settings'] = sys\nimport settings", "settings.one()"),
        ("getattr(sys.modules['settings'], 'gr' + 'ow')()", "len(settings.TABLE)"),
        (
            "def find(name):\n    return getattr(sys.modules['settings'], name)\nfind('TABLE')[1] = 2",
            "len(settings.TABLE)",
        ),
        ("import inspect\nfor _, f in inspect.getmembers(sys.modules['settings']):\n    f()", "len(settings.TABLE)"),
        ("sys.modules['settings'].one = settings.two", "settings.one()"),
        ("setattr(sys.modules['settings'], 'o' + 'ne', settings.two)", "settings.one()"),
    ],
)
def test_what_a_module_that_is_looked_up_holds(tritonc, patch, use):
    functions = "".join(f"@triton.jit\ndef {name}():\n    return {n}\n" for n, name in enumerate(["one", "two"]))
    tritonc.source(f"import triton\nTABLE = {{}}\ndef grow():\n    TABLE[1] = 2\n{functions}", "settings.py")
    source = f"import sys, settings\n{patch}\n@triton.jit\ndef k():\n    tl.static_print({use})"
    assert "cannot be known" in tritonc.error(source, output="ir")


@pytest.mark.parametrize("padding", [0, 300_000])
@pytest.mark.parametrize(
    "start, use",
    [("from .ops import settings\nsettings.SIZE = 5", "SIZE"), ("from .ops import k\nk.OWN = 5", "OWN")],
)
def test_the_packages_that_hold_a_file_run_first(tritonc, start, use, padding):
    kernel = "import triton, triton.language as tl\nfrom .settings import SIZE\nOWN = 1\n@triton.jit\ndef k():\n"
    files = {"__init__": f"# {'x' * padding}\nfrom . import start", "start": start, "ops/__init__": ""}
    for name, text in (
        files | {"ops/settings": "SIZE = 1", "ops/k": f"{kernel}    tl.static_print('=', {use})"}
    ).items():
        tritonc.source(text, f"pkg/{name}.py")
    assert printed(tritonc("pkg/ops/k.py", "-o", "k.ir").stderr) == ["5"]


@pytest.mark.parametrize(
    "load", ["importlib.import_module(nowhere.name)", "__import__(nowhere.name)", "runpy.run_path(nowhere.path)"]
)
def test_an_import_by_an_unknown_name_may_be_of_any_file(tritonc, load):
    tritonc.source("SIZE = OTHER = 1", "settings.py")
    tritonc.source("import settings\nsettings.SIZE = 5", "plugins/extra.py")
    header = f"import importlib, runpy, nowhere, settings\n{load}\nX = settings."
    assert value_of(tritonc, header + "OTHER") == "1"
    assert "cannot be known" in tritonc.error(f"{header}SIZE\n@triton.jit\ndef k():\n X")


@pytest.mark.parametrize("padding", [0, 3_000_000])
@pytest.mark.parametrize(
    "patch, use",
    [
        ("settings.exp = tl.exp2", "exp(1.0)"),
        ("settings.shim = tl.math", "shim.exp(1.0)"),
        ("def swap(m):\n    m.one = None\nswap(settings)", "one()"),
        ("nowhere.swap(settings)", "one()"),
        ("class P:\n    def go(self):\n        settings.TABLE.append(1)\nP().go()", "TABLE[-1]"),
    ],
)
def test_whatever_a_name_holds_may_be_replaced(tritonc, patch, use, padding):
    start = "import nowhere, triton, triton.language as tl\n"
    settings = "from triton.language.extra import libdevice as shim\nexp, TABLE = tl.exp, [0]\n"
    files = {"__init__": "", "settings": f"{start}{settings}@triton.jit\ndef one():\n    return 1"}
    files["plugin"] = f"{start}from . import settings\n{patch}"
    files["large"] = f"# {'x' * 300_000}\nimport nowhere\n@nowhere.call\ndef start():\n    from . import plugin"
    for name, text in (files | {f"unused{i}": "#" * padding for i in range(3)}).items():
        tritonc.source(text, f"pkg/{name}.py")
    assert "cannot be known" in tritonc.error(
        f"from pkg import settings, large\n@triton.jit\ndef k():\n settings.{use}"
    )


def test_a_value_that_is_only_in_doubt_can_be_vouched_for(tritonc):
    tritonc.source("import triton\nSIZE = 3\n@triton.jit\ndef one():\n    return 1", "settings.py")
    header = "import importlib, missing\nsetattr(importlib.import_module(missing.module), missing.name, 0)\n"
    kernel = "@triton.jit\ndef k():\n    one()\n    tl.static_print('=', SIZE)"
    source = f"{header}from settings import SIZE, one\n{kernel}"
    assert "-D one=... keeps" in tritonc.error(source, output="ir")
    assert printed(tritonc(tritonc.source(source), "-Done=...", "-DSIZE=...", "-o", "k.ir").stderr) == ["3"]
    unknown = tritonc.error(f"import missing\nSIZE = missing.size\n{kernel.replace('one()', 'pass')}", output="ir")
    assert "SIZE=VALUE" in unknown and "=..." not in unknown


def test_a_module_of_the_users_that_is_not_found(tritonc):
    tritonc.source("SIZE = 1", "settings.py")
    tritonc.source("import settings\nsettings.SIZE = 5", "local/overrides.py")
    header = "import overrides, settings\nX = settings.SIZE"
    assert value_of(tritonc, header, "-I", "local") == "5"
    assert "-I names a folder" in tritonc("k.tri", "-o", "k.ir", env={"PYTHONPATH": "local"}, status=1).stderr
    assert value_of(tritonc, f"import sys\nsys.path.insert(0, 'local')\n{header}", "-I", "local") == "5"
    assert "-I names a folder" in tritonc("k.tri", "-o", "k.ir", status=1).stderr


@pytest.mark.parametrize(
    "header",
    [
        "import math\nX = [math.isqrt(n) for n in (0, 35, 36, 10**40)], math.comb(6, 2),",
        "import math\nX = math.comb(2, 3), math.factorial(5), math.exp2(3)",
        "import math\nX = math.gcd(), math.gcd(-12, 18, 9), math.lcm(4, -6), math.lcm(0, 0), math.trunc(-2.5)",
        "import math\nX = math.ldexp(3, -2), math.radians(30), math.expm1(1e-3), math.atan(2), math.cosh(1)",
        "import sys\nX = sys.maxsize, sys.float_info.max, sys.float_info.min, sys.float_info.epsilon",
        "import copy\nA = {'a': [1]}\nB, C = copy.copy(A), copy.deepcopy(A)\nA['a'][0] = 2\nX = B['a'][0], C['a'][0]",
        "from itertools import *\nX = tuple(accumulate([1, 2, 3])), tuple(combinations(range(4), 2))",
        "from itertools import *\nX = tuple(repeat(1, 2)), tuple(accumulate([3, 1], min))",
        "import itertools as i\nX = tuple(zip(i.count(3, 2), i.chain.from_iterable([[1], [2]])))",
        "import functools as f, operator as o\nX = f.reduce(o.or_, [1, 4]), o.itemgetter(1, 0)([5, 6]), o.mod(-7, 2)",
        "X = len(bin(-10)), int(bin(0), 0), (-7).bit_count(), 'aaa'.count('aa'), len('a.b.c'.partition('.')[2])",
        "L, D = [1, 2, 3], {1: 2, 3: 4}\ndel L[-2], D[1]\nX = tuple(L), tuple(D)",
        "from packaging.version import parse\nV = '2.1 2.0rc1 2.0 2.0.dev3 2.0b2 2.0a7 1.9'.split()\n"
        "X = tuple([V.index(str(v)) for v in sorted(map(parse, V))])",
        "import dataclasses as d\n@d.dataclass(frozen=True)\nclass C:\n    a: int\n    b: int = 1\n"
        "c = d.replace(C(5), b=2)\nX = c.a, c.b",
    ],
)
def test_the_standard_library_agrees_with_python(tritonc, header):
    names = {"__name__": __name__}
    exec(header, names)
    assert value_of(tritonc, header) == str(names["X"])


@pytest.mark.parametrize(
    "header",
    [
        "import sys\nX = 1\ndef f():\n    sys._getframe(1).f_globals['X'] = 5\nf()",
        "import os\nfrom dotenv import load_dotenv\nload_dotenv()\nX = os.getenv('SIZE', 1)",
    ],
)
def test_changes_by_ways_round(tritonc, header):
    assert "cannot be known" in tritonc.error(f"{header}\n@triton.jit\ndef k():\n    tl.static_print(X)", output="ir")


def test_tritons_own_names_that_libraries_use(tritonc):
    header = "@tl.core.builtin\ndef half(x, _semantic=None):\n    return x.__truediv__(2, _semantic=_semantic)"
    expressions = {
        "half(i).dtype": "fp32",
        "i.__lt__(2).dtype": "int1",
        "tl.reduce(i, 0, tl.standard._elementwise_max).dtype": "int32",
        "tl.int8.int_signedness == tl.dtype.SIGNEDNESS.SIGNED": "True",
        "tl.uint8.int_signedness.value": "1",
    }
    assert evaluate(tritonc, expressions, header, setup="i = tl.arange(0, 4)") == list(expressions.values())


@pytest.mark.parametrize(
    "change, use",
    [
        ("def pick():\n    globals()['one'] = two\npick()", "one()"),
        ("globals().update(one=two)", "one()"),
        ("import sys\nsetattr(sys.modules[__name__], 'o' + 'ne', two)", "one()"),
        ("exec('one = two')", "one()"),
        ("one._unsafe_update_src(two.src)", "one()"),
        ("one._src = two.src", "one()"),
        ("setattr(tl, 'a' + 'bs', two)", "tl.abs(1)"),
        ("from triton.language.extra import libdevice\nvars(libdevice).update(tanh=two)", "libdevice.tanh(1.0)"),
        ("N = tl.constexpr(1)\nN.value = 2", "N"),
    ],
)
def test_a_function_or_a_constexpr_that_may_have_been_replaced(tritonc, change, use):
    functions = "".join(f"@triton.jit\ndef {name}(x=0):\n    return {n}\n" for n, name in enumerate(["one", "two"]))
    kernel = f"@triton.jit\ndef k():\n    tl.static_print({use})"
    tritonc.compile(f"{functions}N = 1\nfrom triton.language.extra import libdevice\n{kernel}", "-nk", output="ir")
    message = tritonc.error(f"{functions}{change}\n{kernel}", "-nk", output="ir")
    assert "cannot be known" in message or "other defaults or code" in message
