"""The package installs from a git URL, and from a wheel, into clean environments. It is built once, unoptimised."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCES = "CMakeLists.txt LICENSE pyproject.toml cmake docs include ops packaging python src".split()
PROGRAM = """
import importlib.util, numpy, tritonc, tritonc.language as tl

@tritonc.jit
def squares(out):
    tl.store(out + tl.arange(0, 4), tl.arange(0, 4) * tl.arange(0, 4))

out = numpy.zeros(4, int)
squares[1,](out)
print(out, importlib.util.find_spec("triton"))
"""


def run(folder, *command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def install_and_use(folder, name, *requirement):
    venv.create(folder / name, symlinks=True)
    python = folder / name / "bin/python"
    run(folder, sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", "numpy", *requirement)
    (folder / "program.py").write_text(PROGRAM)
    assert run(folder, python, "program.py") == "[0 1 4 9] None"
    (softmax,) = (folder / name).glob("lib/*/site-packages/tritonc/kernels/softmax.tri")
    run(folder, python.with_name("tritonc"), softmax, "-n", "softmax", "-T", "*=i32", "-T", "[xy]=*fp16", "-o", "k.ptx")
    assert ".entry softmax" in (folder / "k.ptx").read_text()
    entry = "{file: ops/softmax.tri, kernel: softmax, types: {'*': i32, '[xy]': '*fp16'}}"
    (folder / "app.kernels").write_text(f"tritonc-kernels: 1\nkernels: [{entry}]\n")
    run(folder, python.with_name("tritonc"), "check", "app.kernels")
    shutil.rmtree(folder / name)


def test_from_git_and_from_the_wheel(tmp_path):
    clone = tmp_path / "clone"
    clone.mkdir()
    run(ROOT, "cp", "-r", *SOURCES, clone)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m test"):
        run(clone, "git", *command.split())
    # Given a commit, pip keeps the wheel that it builds.
    url = f"git+{clone.as_uri()}@{run(clone, 'git', 'rev-parse', 'HEAD')}"
    quick = ["--config-settings", "cmake.args=-DCMAKE_C_FLAGS=-O0", "--config-settings", "cmake.build-type=None"]
    install_and_use(tmp_path, "from-git", url, "--cache-dir", tmp_path / "cache", *quick)
    (wheel,) = (tmp_path / "cache").rglob("tritonc-*-abi3-manylinux_2_*.whl")
    assert sum(member.file_size > 1 << 20 for member in zipfile.ZipFile(wheel).infolist()) == 1
    install_and_use(tmp_path, "from-wheel", wheel)
