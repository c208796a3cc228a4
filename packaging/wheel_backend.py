"""scikit-build-core, with auditwheel after it to give the wheel the oldest manylinux tag that its code allows."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403


def build_wheel(wheel_directory: str, *arguments: Any, **keywords: Any) -> str:
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, build.build_wheel(folder, *arguments, **keywords))
        # A system that is newer than any tag keeps the plain one.
        subprocess.run([sys.executable, "-m", "auditwheel", "repair", "-w", f"{folder}/tagged", plain])
        wheel = next(Path(folder, "tagged").glob("*.whl"), plain)
        shutil.move(wheel, Path(wheel_directory, wheel.name))
        return wheel.name
