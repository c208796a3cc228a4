"""The manual lists the id of every remark, and no other."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_manual_lists_every_remark():
    code = "".join(path.read_text() for path in (ROOT / "src").rglob("*.c") if path.name != "context.c")
    made = set(re.findall(r'explain_at\([^;"]*"([^"]+)"', code))
    rows = re.findall(r"^\| (`.+?) \|", (ROOT / "docs/remarks.md").read_text(), re.MULTILINE)
    assert made and made == set(re.findall(r"`([\w-]+)`", " ".join(rows)))
