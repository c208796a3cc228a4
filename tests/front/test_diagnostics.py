"""What errors say, and where they point."""

import json

import pytest

HEAD = """@triton.jit
def kernel(x: "*fp32", n: tl.int32):
    i = tl.arange(0, 8)
    v = tl.load(x + i)
"""


@pytest.mark.parametrize(
    "body, token, message",
    [
        ("tl.load(x + i, masks=i < n)", "masks", "no parameter 'masks'; did you mean 'mask'?"),
        ("tl.load(x + i, other=0)", "other", "'other' cannot be given without 'mask'"),
        ("tl.load(x + i, mask=i)", "mask", "must be a bool"),
        (
            "tl.load(n)",
            "n",
            "'pointer' must be a pointer, or a block of pointers, but is a run-time scalar of type i32",
        ),
        ("tl.store(x, v)", "v", "'value' has shape [8], which does not broadcast to []"),
        ("tl.store(x + v, 0)", "+", "a pointer can only be moved by an integer"),
        ("tl.sum(v, axis=1)", "axis", "there is no axis 1 in a tensor of rank 1"),
        ("v.reshape(3, 3)", "reshape", "cannot reshape fp32[8] to [3, 3]"),
        ("v.shap", "shap", "did you mean 'shape'?"),
        ("v.to(tl.flaot16)", "flaot16", "did you mean 'float16'?"),
        ("exp(v)", "exp", "did you mean 'tl.exp'?"),
        ("v[8]", "[", "the index 8 is out of range for a length of 8"),
        ("v[n]", "[", "tl.gather takes run-time indices"),
        ("v[0] = 1", "[", "build a new one, with tl.where"),
        ("a, b, c = v, v", "a, b, c", "cannot unpack 2 values into 3 names"),
        ("tl.exp(i)", "exp", "needs a float"),
        ("tl.atomic_add(x.to(tl.pointer_type(tl.int1)), 1)", "atomic_add", "does not exist for i1"),
        ("for j in range(n): pass\nx + j", "j", "the index 'j' has no value after its loop"),
        ("while n > 0: t = n; n -= 1\nx + t", "t", "it is first set inside a loop"),
        (
            "if n: w = v\nelse: w = i\nw + 1",
            "w",
            "one is a block of type fp32[8], and the other a block of type i32[8]",
        ),
        ("for j in range(0.5): pass", "0.5", "must be an integer scalar"),
        ("with x: pass", "with", "'with' is not supported in a kernel"),
        ("break", "break", "outside any loop"),
        ("raise ValueError(f'bad {1 + 1}')", "raise ValueError(f'bad {1 + 1}')", "this raises ValueError: bad 2"),
    ],
)
def test_the_caret_is_under_the_token(tritonc, body, token, message):
    source = HEAD + "".join(f"    {line}\n" for line in body.split("\n"))
    heading, line, caret = tritonc.error(source, output="ir").splitlines()[:3]
    assert message in heading
    assert line[caret.index("^") :][: len(caret.strip())] == token


NESTED = """
@triton.jit
def inner(größe):
    return größe + missing

@triton.jit
def outer(v):
    return inner(v)

@triton.jit
def kernel(n: tl.int32):
    outer(n)
"""


def test_the_chain_of_calls(tritonc):
    assert tritonc.error(NESTED, output="ir").splitlines() == [
        "k.tri:3:20: error: 'missing' is not defined",
        "    return größe + missing",
        "                   ^~~~~~~",
        "k.tri:7:12: note: called from here",
        "    return inner(v)",
        "           ^~~~~",
        "k.tri:11:5: note: called from here",
        "    outer(n)",
        "    ^~~~~",
    ]


def test_json_and_colour(tritonc):
    error = json.loads(tritonc.error(NESTED, "--diagnostics=json", output="ir"))
    assert [error[key] for key in ("severity", "file", "line", "column", "end_column")] == ["error", "k.tri", 3, 20, 27]
    assert [note["line"] for note in error["notes"]] == [7, 11]
    assert "\033[1;31merror:" in tritonc.error(NESTED, "--diagnostics=color", output="ir")


def test_an_unknown_value_shows_what_it_depends_on(tritonc):
    source = """
    import vendor
    WIDE = vendor.query() > 8
    SIZE = 64 if WIDE else 32

    @triton.jit
    def kernel():
        tl.arange(0, SIZE)
    """
    headings = [line for line in tritonc.error(source, output="ir").splitlines() if line.startswith("k.tri")]
    assert [heading.split(":")[1] for heading in headings] == ["7", "3", "2", "2", "1"]
    assert headings[0].endswith("add -D SIZE=VALUE") and "'vendor' is not found" in headings[-1]


def test_check_reports_every_kernel_of_every_file(tritonc):
    good = tritonc.source("@triton.jit\ndef good(x):\n    tl.store(x, 1)", "good.tri")
    bad = tritonc.source("@triton.jit\ndef first():\n    one\n@triton.jit\ndef second():\n    two", "bad.tri")
    host, broken = tritonc.source("SIZE = 1", "host.py"), tritonc.source("x = (", "broken.py")
    assert tritonc("check", host, good, "-T", "x=*i32", "-D", "ELSEWHERE=1").stderr == ""
    done = tritonc("check", bad, "-T", "x=*i32", broken, good, "--diagnostics=json", status=1)
    errors = map(json.loads, done.stderr.splitlines())
    assert [(error["file"], error["line"]) for error in errors] == [("bad.tri", 3), ("bad.tri", 6), ("broken.py", 1)]
    assert tritonc("check", good, bad, "--nonsense", status=2).stderr.count("error:") == 1
