"""Exports the ops of this folder's kernels, once for each test file."""

import importlib
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def export(tmp_path_factory, tritonc_in):
    """Returns the package's folder, whose parent is on sys.path."""
    parent = tmp_path_factory.mktemp("exports")

    def run(name, *options, files=("basic.ops", "further.ops"), env=None):
        words = [word for file in files for word in ("--ops", HERE / file)]
        words += [] if "--dtype" in options else ["--dtype", "fp32,fp16"]
        words += ["--python", sys.executable, "--ptxas", "none"]
        tritonc_in(parent)("export", HERE / "kernels.tri", *words, *options, "-o", name, env=env)
        importlib.invalidate_caches()
        return parent / name

    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(parent)
        patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(parent / "inductor"))
        yield run
