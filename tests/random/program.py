"""A kernel with its launch, what it means, and whether a device agrees."""

import ast
import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from blocks import BF16, E4M3, E5M2, I64, Block, block
from language import Language
from memory import Array, Pointer

SIMULATOR_ONLY, GPU_ONLY = ("--sm-count", "--seed"), ("--plain-entry", "--dependent-launch", "--schedule")


def alias_of(name, value):
    """The name of a pointer argument's array, and the elements that it lies past that one's pointer."""
    match = re.fullmatch(r"@(\w+)([+-]\d+)?", str(value))
    return (match[1], int(match[2] or 0)) if match else (name, 0)


class AssignBlocks(ast.NodeTransformer):
    """In Triton, `x = 3` makes a run-time value."""

    def visit_Assign(self, node):
        node.value = ast.Call(ast.Name("at_run_time", ast.Load()), [node.value], [])
        return node

    def visit_While(self, node):
        """Shrinking can leave a loop that never ends."""
        node.test = ast.Call(ast.Attribute(ast.Name("tl", ast.Load()), "goes_on", ast.Load()), [node.test], [])
        return self.generic_visit(node)


@dataclass
class Program:
    """An argument is a number, the description of an `Array`, or `@name` or `@name+3` for the memory of another."""

    source: str
    grid: list
    arguments: dict
    options: list

    def __str__(self):
        launch = {"grid": self.grid, "options": self.options, "arguments": self.arguments}
        return "".join(f"# {key}: {json.dumps(value)}\n" for key, value in launch.items()) + self.source

    @classmethod
    def parse(cls, text):
        """Reads what `str` gives. Further comments say what the program is about."""
        launch = re.findall(r"^# (grid|options|arguments): (.*)", text, re.MULTILINE)
        return cls(re.sub(r"^#.*\n", "", text, flags=re.MULTILINE), **{key: json.loads(v) for key, v in launch})

    def constexprs(self):
        return re.findall(r"(\w+): tl\.constexpr", self.source)

    def meaning(self):
        """The arrays after a run in numpy. Raises `Undefined` for a program that has no one right result."""
        tl, arrays, values, constexprs = Language(self.grid), {}, {}, self.constexprs()
        for name, value in self.arguments.items():
            if not isinstance(value, str):
                dtype = I64 if f"{name}: tl.int64" in self.source else block(value).dtype
                values[name] = value if name in constexprs else block(value).to(dtype)
            elif value.startswith("@"):
                owner, shift = alias_of(name, value)
                arrays[owner].places(np.array([shift]))
                values[name] = Pointer(arrays[owner], np.int64(shift))
            else:
                arrays[name] = Array(name, value)
                values[name] = Pointer(arrays[name], np.int64(0))
        scope = {
            "tl": tl,
            "triton": type("triton", (), {"jit": staticmethod(lambda function: function)}),
            "range": tl.range,
            "at_run_time": lambda value: block(value) if isinstance(value, int | float) else value,
        }
        exec(compile(ast.fix_missing_locations(AssignBlocks().visit(ast.parse(self.source))), "model", "exec"), scope)
        scope["is_top"] = lambda x, scale: x == tl.max(x)  # its product must be rounded, which no model of errors says
        with np.errstate(all="ignore"):
            for _ in tl.programs():
                scope["kernel"](**values)
        return arrays


def difference(array, got):
    want, error = array.final()
    got = Block(got, array.dtype).data
    wrong = got != want
    if array.dtype.is_float and wrong.any():
        with np.errstate(invalid="ignore"):
            wrong &= ~(np.abs(got - want) <= error) & ~(np.isnan(got) & np.isnan(want))
    if not wrong.any():
        return None
    at = np.flatnonzero(wrong)[0]
    place = f"{array.name}[{at + array.extent()[0]}]"
    return f"wrong result: {place} is {got[at]}, not {want[at]} +- {error[at]:.2g}; {wrong.sum()} elements differ"


def initial(array):
    return array.initial(*array.extent()).astype(array.dtype.storage)


def command(program, arrays, device, folder):
    """Writes the files for `tritonc run`, and returns its arguments. `device` is `cpu`, `cuda` or `sim`, with a
    target after a dash if need be, and a processor after another."""
    kind, target, processor = (*device.split("-", 2), "", "")[:3]
    (folder / "k.tri").write_text(program.source)
    words = ["run", "k.tri", "-n", "kernel", "--quiet", "--device", kind, "--grid", ",".join(map(str, program.grid))]
    words += ["--target", target] if target else []
    words += ["--cpu", processor] if processor else []
    unsuited = {"sim": (), "cuda": SIMULATOR_ONLY, "cpu": SIMULATOR_ONLY + GPU_ONLY}[kind]
    words += [word for option in program.options if not option.startswith(unsuited) for word in option.split()]
    for name, value in program.arguments.items():
        owner, shift = alias_of(name, value)
        array = arrays.get(owner)
        if array is None:
            words.append(f"{name}={value}")
            continue
        words += ["-T", f"{name}=*{array.dtype.short}"] if array.dtype in (BF16, E4M3, E5M2) else []
        words.append(f"{name}={f'@{owner}' if name != owner else f'{name}.npy'}[{shift - array.extent()[0]}:]")
        if name == array.name:
            np.save(folder / f"{name}.npy", initial(array))
            words += ["--save", f"{name}={name}.out.npy"] if array.is_written else []
    return words


def failure(done):
    last = re.search(r".*(error|Assertion|Sanitizer)[\s\S]*", done.stderr)
    return last[0][:2000] if last else f"exit status {done.returncode}"


def check(tritonc, program, arrays, device):
    """Returns what went wrong on the device, or None; and what `--explain` said."""
    device, *options = device.split("+")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        words = [tritonc, *command(program, arrays, device, folder), "--explain", *(f"--{name}" for name in options)]
        try:
            done = subprocess.run(words, cwd=folder, capture_output=True, text=True, errors="replace", timeout=300)
        except subprocess.TimeoutExpired:
            return "no end within 300 seconds", ""
        if done.returncode:
            return failure(done), done.stderr
        faults = (difference(a, np.load(folder / f"{a.name}.out.npy")) for a in arrays.values() if a.is_written)
        return next(filter(None, faults), None), done.stderr
