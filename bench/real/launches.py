"""The files that `run.py --record` writes, one for each workload, and how to compile a launch in them."""

import fnmatch
import gzip
import json
import subprocess
from pathlib import Path
from typing import Any

SUFFIX = ".json.gz"
Buffer = dict[str, Any]
Launch = dict[str, Any]


def save(folder: Path, workload: str, launches: list[Launch]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{workload}{SUFFIX}").write_bytes(gzip.compress(json.dumps(launches).encode()))


def load(folder: Path, patterns: list[str]) -> dict[str, Launch]:
    """By names such as `vllm.awq_gemm/awq_gemm_kernel`. A kernel's further launches get a number."""
    found: dict[str, Launch] = {}
    for path in sorted(folder.glob(f"*{SUFFIX}")):
        counts: dict[str, int] = {}
        for launch in json.loads(gzip.decompress(path.read_bytes())):
            number = counts[launch["kernel"]] = counts.get(launch["kernel"], 0) + 1
            name = f"{path.name.removesuffix(SUFFIX)}/{launch['kernel']}{f'#{number}' * (number > 1)}"
            if not patterns or any(fnmatch.fnmatch(name, f"*{pattern}*") for pattern in patterns):
                found[name] = launch
    return found


def build(command: list[str], launch: Launch, folder: Path, *words: str) -> subprocess.CompletedProcess[str]:
    """Runs `command`, which is tritonc with any options, in a folder of this launch's own."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "k.py").write_text(launch["source"])
    overridden = {word.partition("=")[0] for word in (*command, *words)}
    options = [f"--{name}" if value is None else f"--{name}={value}" for name, value in launch["options"]]
    if "--only-for=" in command:  # stands for this launch's arguments
        numbers = [value["offset"] if isinstance(value, dict) else value for value in launch["arguments"]]
        numbers += launch["grid"]
        example = "--only-for=" + ",".join(str(int(value) if isinstance(value, int) else 0) for value in numbers)
        command = [example if word == "--only-for=" else word for word in command]
    options = [option for option in options if option.partition("=")[0] not in overridden]
    return subprocess.run(
        [*command, "k.py", *options, *words], cwd=folder, capture_output=True, text=True, errors="replace"
    )
