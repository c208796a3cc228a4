#!python
"""The `tritonc` command of the wheel. It loads the compiler alone, since the package takes as long as a compile."""

import importlib.machinery
import importlib.util
import os
import signal
import sys

package = importlib.util.find_spec("tritonc")
assert package and package.submodule_search_locations
found = importlib.machinery.PathFinder.find_spec("tritonc._native", list(package.submodule_search_locations))
assert found and found.loader
native = importlib.util.module_from_spec(found)
found.loader.exec_module(native)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
sys.exit(native.main([os.fsencode(word) for word in sys.argv]))
