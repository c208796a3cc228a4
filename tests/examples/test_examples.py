"""Builds and runs each step of the tutorial, as a user would: in a copy, against an installed tritonc."""

import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("TRITONC", ROOT / "build" / "tritonc")).resolve().parent
CUDA_STEPS = ["05-gpu", "06-raw-ptx"]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder], check=True, capture_output=True)
    yield folder
    shutil.rmtree(folder)


class Tutorial:
    def __init__(self, prefix, folder):
        self.folder = shutil.copytree(ROOT / "examples", folder / "examples")
        self.environment = os.environ | {
            "PATH": f"{prefix}/bin:{os.environ['PATH']}",
            "PKG_CONFIG_PATH": str(next(prefix.rglob("pkgconfig"))),
        }

    def call(self, step, command, status=0):
        done = subprocess.run(
            shlex.split(command), cwd=self.folder / step, env=self.environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def build(self, step):
        """Returns the program."""
        if (self.folder / step / "Makefile").exists():
            self.call(step, "make")
            return "./main"
        self.call(step, "cmake -B build")
        self.call(step, "cmake --build build")
        return "build/main"


@pytest.fixture
def tutorial(prefix, tmp_path):
    return Tutorial(prefix, tmp_path)


@pytest.fixture
def toolkit():
    if not Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include", "cuda.h").exists():
        pytest.skip("needs the CUDA toolkit")


@pytest.mark.parametrize("step", ["01-add", "04-attention"])
def test_runs(tutorial, step):
    assert ": 0 of" in tutorial.call(step, tutorial.build(step))


@pytest.mark.parametrize(
    ("step", "helper", "old", "new"),
    [("02-softmax", "rows.tri", "tl.sum", "tl.max"), ("03-matmul", "activation.tri", "0.0", "1.0")],
)
def test_runs_and_is_rebuilt_when_its_helper_changes(tutorial, step, helper, old, new):
    program = tutorial.build(step)
    assert ": 0 of" in tutorial.call(step, program)
    built = (tutorial.folder / step / program).stat().st_mtime_ns
    tutorial.build(step)
    assert (tutorial.folder / step / program).stat().st_mtime_ns == built

    path = tutorial.folder / step / helper
    path.write_text(path.read_text().replace(old, new))
    assert re.search(r": [1-9]\d* of", tutorial.call(step, tutorial.build(step), status=1))


@pytest.mark.parametrize("step", CUDA_STEPS)
def test_gpu_step_builds(tutorial, toolkit, step):
    assert (tutorial.folder / step / tutorial.build(step)).is_file()


@pytest.mark.parametrize("step", CUDA_STEPS)
def test_gpu_step_runs(gpu, tutorial, toolkit, step):
    assert ": 0 of" in tutorial.call(step, tutorial.build(step))


def test_commands_of_the_readme(tutorial):
    commands = re.findall(r"^tritonc .*", (ROOT / "examples" / "README.md").read_text(), re.MULTILINE)
    assert commands
    for command in commands:
        tutorial.call(".", command)


def test_matmul_is_short():
    assert len((ROOT / "examples" / "03-matmul" / "matmul.tri").read_text().splitlines()) < 25


@pytest.fixture(scope="module")
def llm(prefix, tmp_path_factory):
    """Runs a command in the built example."""
    tutorial = Tutorial(prefix, tmp_path_factory.mktemp("llm"))
    tutorial.environment["TRITONCFLAGS"] = "--werror --ptxas none"
    tutorial.call("07-llm", "make")
    return lambda command, status=0: tutorial.call("07-llm", command, status)


def test_llm_gives_the_greedy_tokens_of_transformers(llm, monkeypatch, capsys):
    import huggingface_hub
    import torch
    import transformers

    model = huggingface_hub.snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"])

    def convert(*question, stdin=""):
        monkeypatch.setattr("sys.argv", ["tokens.py", model, *question])
        monkeypatch.setattr("sys.stdin", io.StringIO(stdin))
        runpy.run_path(str(ROOT / "examples" / "07-llm" / "tokens.py"))
        return capsys.readouterr().out

    prompt = convert("What is the capital of France, and what is it known for?")
    run = f"./llm --device cpu --model {model} {prompt}"
    made = llm(f"{run} --steps 32").split()
    torch.set_num_threads(1)  # its threads spin for each other, which takes minutes beside other tests
    reference = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    logits = reference(torch.tensor([[int(word) for word in prompt.split() + made]])).logits
    assert [int(word) for word in made] == logits[0, -33:-1].argmax(1).tolist()
    for bits in (8, 4):
        assert convert(stdin=llm(f"{run} --steps 6 --bits {bits}")) == "The capital of France is Paris\n"


@pytest.mark.parametrize("bits", [16, 8, 4])
def test_llm_runs_clean_on_the_simulator(llm, bits):
    run = f"./llm --shape 128,208,1,2,1,300 --bits {bits} --steps 3 1 2 3 --device"
    assert llm(f"{run} sim") == llm(f"{run} cpu")


def test_llm_has_a_short_makefile():
    assert len((ROOT / "examples" / "07-llm" / "Makefile").read_text().splitlines()) < 15
