"""The folders under src/ have one order, that of the top CMakeLists.txt, and each uses only those before it."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ORDER = re.search(r"foreach\(folder ([\w ]+)\)", (ROOT / "CMakeLists.txt").read_text())[1].split()
GPU_ORDER = re.search(r"foreach\(folder ([\w ]+)\)", (ROOT / "src/gpu/CMakeLists.txt").read_text())[1].split()
SOURCES = [path for path in (ROOT / "src").rglob("*") if path.suffix in (".c", ".cpp", ".h", ".l", ".y")]
GLUE = [path for path in SOURCES if path.parent == ROOT / "src/export/glue"]
FILES = [path for path in SOURCES if path not in GLUE]


def uses(pattern, paths):
    """Pairs of a file and a folder that it names."""
    return [(path, name) for path in paths for name in re.findall(pattern, path.read_text(), re.MULTILINE)]


def forward(pairs):
    assert pairs
    return [
        f"{path.relative_to(ROOT)} uses {name}"
        for path, name in pairs
        if name not in ORDER[: ORDER.index(path.relative_to(ROOT).parts[1]) + 1]
    ]


def test_every_folder_has_a_place_and_no_deeper_code():
    places = [ROOT / "src" / name for name in ORDER] + [ROOT / "src" / "gpu" / name for name in GPU_ORDER]
    assert {path.parent for path in FILES} <= set(places)


def test_includes_point_back():
    assert forward(uses(r'^\s*#\s*include "([^"/]+)/', FILES)) == []


def test_includes_within_the_gpu_back_end_point_back():
    """The files at its top come after all its folders, so no file in a folder may include one."""
    pairs = uses(r'^#include "gpu/([^"/]+)', [path for path in FILES if path.parent.parent.name == "gpu"])
    assert pairs
    assert [pair for pair in pairs if pair[1] not in GPU_ORDER[: GPU_ORDER.index(pair[0].parent.name) + 1]] == []


def test_libraries_point_back():
    assert forward(uses(r"\btc_(\w+)", (ROOT / "src").glob("*/CMakeLists.txt"))) == []


def test_glue_uses_no_folder():
    """It is embedded as text, and compiled where the compiler's sources are absent."""
    assert GLUE and [(path, name) for path, name in uses(r'^\s*#\s*include "([^"/]+)/', GLUE) if name in ORDER] == []


def test_no_file_is_too_long_to_read():
    assert [path.name for path in SOURCES if path.read_text().count("\n") > 800] == []
