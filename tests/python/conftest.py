"""Fixtures for the Python package, which is found on PYTHONPATH: BUILD/python, after a build with TRITONC_PYTHON."""

import os
import subprocess
import sys
import textwrap

import pytest

if os.environ.get("HIDE_TRITON"):
    sys.modules["triton"] = None


@pytest.fixture(autouse=True, scope="session")
def private_caches(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("TRITONC_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    """A device of torch's."""
    return request.getfixturevalue("gpu") if request.param == "cuda" else "cpu"


@pytest.fixture
def python(tmp_path):
    return starter(tmp_path)


@pytest.fixture(scope="session")
def python_in():
    return starter


def starter(tmp_path):
    """Starts a script in a new process; `finish` gives what it printed."""

    def start(source, *before, **environment):
        if source:
            (tmp_path / "script.py").write_text(textwrap.dedent(source))
        command = [sys.executable, *before, "script.py"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(command, cwd=tmp_path, env=os.environ | environment, **pipes)

        def finish():
            output, errors = process.communicate(timeout=300)
            assert process.returncode == 0, errors
            return output.strip()

        process.finish = finish
        return process

    return start
