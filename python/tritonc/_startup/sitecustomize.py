"""`python -m tritonc` puts this folder first on PYTHONPATH, so that the Python programs which it starts follow it."""

import contextlib
import importlib
import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _here]
# The system's or the user's own module of this name still runs.
_this = sys.modules.pop(__name__)
with contextlib.suppress(ModuleNotFoundError):
    importlib.import_module(__name__)
sys.modules.setdefault(__name__, _this)

if os.environ.get("TRITONC_PREFIX") == sys.prefix:
    exec(os.environ["TRITONC_STARTUP"], {})
