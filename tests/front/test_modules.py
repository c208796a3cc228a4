"""Modules are evaluated lazily and never run."""

import pytest
from compile_time import evaluate, printed


def value_of(tritonc, header, *options):
    return evaluate(tritonc, ["X"], header, options=options)[0]


@pytest.mark.parametrize(
    "header, want",
    [
        ("X = 1\nX += 2\nY = X\nX = Y * 2\nY = 0", "6"),
        ("import nowhere\nnowhere.explode()\nwhile True: pass\nX = 3", "3"),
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
        ("import os\nX = os.environ.get('PATH', 'unset')", "unset"),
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
        ("X = {1: 2}\ndel X[1]", "X=VALUE", "X=6"),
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
    ],
)
def test_lazy_evaluation_gives_what_python_does(tritonc, header):
    names = {}
    exec(header, names)
    assert value_of(tritonc, header) == str(names["X"])


def test_the_environment_is_an_option(tritonc):
    assert value_of(tritonc, "import os\nX = int(os.getenv('N', '1'))", "--env", "N=7") == "7"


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
    done = tritonc(name, "-o", "k.ir")
    assert printed(done.stderr) == ["called", "partial"] and "is passed over" in done.stderr
    assert printed(tritonc(name, "-n", "inner", "-D", "size=3", "-o", "k.ir").stderr) == ["3"]
    assert "did you mean 'inner'" in tritonc.error(source, "-n", "iner", output="ir")
