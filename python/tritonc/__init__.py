"""Triton kernels, compiled by tritonc for GPUs and CPUs.

`tritonc.jit`, `autotune` and `heuristics` stand for Triton's, and `tritonc.language` for `triton.language`.
`tritonc.install()` takes over the kernels of code that imports Triton itself.
"""

from . import language
from ._compile import CompiledKernel
from ._errors import CompilationError, OutOfResources
from ._install import DifferenceWarning, FallbackWarning, install, uninstall
from ._kernel import Kernel, constexpr_function, jit
from ._native import version as __version__
from ._pack import PackError
from ._tuning import Config, autotune, heuristics
from .language import cdiv, next_power_of_2

__all__ = [
    "CompilationError",
    "CompiledKernel",
    "Config",
    "DifferenceWarning",
    "FallbackWarning",
    "Kernel",
    "OutOfResources",
    "PackError",
    "__version__",
    "autotune",
    "cdiv",
    "constexpr_function",
    "heuristics",
    "install",
    "jit",
    "language",
    "next_power_of_2",
    "uninstall",
]
