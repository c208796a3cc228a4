"""From Triton's launch options and environment to the compiler's options."""

import os
import re
import sys
from typing import Any

from ._errors import failure
from ._types import is_tritons

Options = list[tuple[str, str | None]]

_OLDEST_STANDARD, _NEWEST_STANDARD = 6, 9
# Those of Triton's back ends that cannot change a result. libdevice never flushes subnormal numbers here, sums are
# never less exact than these allow, and overflow is checked only to stop a kernel.
_IGNORED = frozenset(
    # NVIDIA's
    "num_ctas maxnreg warp_size cluster_dims arch backend_name ptx_version enable_reflect_ftz sanitize_overflow "
    "instrumentation_mode fpsan_homomorphic_casts sched4reg clc min_shared_mem max_num_imprecise_acc_default "
    "supported_fp8_dtypes deprecated_fp8_dtypes deprecated_fp8_dot_operand_dtypes allowed_dot_input_precisions "
    "num_consumer_groups num_buffers_warp_spec reg_dec_producer reg_inc_consumer enable_warp_specialization "
    "enable_persistent optimize_epilogue minRegAutoWS maxRegAutoWS pingpongAutoWS "
    # AMD's
    "waves_per_eu matrix_instr_nonkdim kpack allow_flush_denorm schedule_hint instruction_sched_variant llvm_fn_attrs "
    "wgp_cu_mode "
    # Intel's, the CPU's and Ascend's
    "grf_mode threads_per_warp num_threads num_cpu_threads multibuffer unit_flag enable_auto_bind_sub_block "
    "limit_auto_multi_buffer_only_for_local_buffer limit_auto_multi_buffer_of_local_buffer set_workspace_multibuffer "
    "enable_hivm_auto_cv_balance tile_mix_vector_loop tile_mix_cube_loop auto_blockify_size".split()
)
_SWITCHES = {"debug": "debug", "launch_pdl": "dependent-launch", "launch_cooperative_grid": "cooperative"}
_READ = {"num_warps", "num_stages", "enable_fp_fusion", "ptx_options", "default_dot_input_precision", *_SWITCHES}
_REFUSED = {"extern_libs", "ir_override"}


def is_option(name: str) -> bool:
    return name in _READ or name in _REFUSED or name in _IGNORED


def triton_minor() -> int:
    """The N of the loaded Triton 3.N."""
    return int(sys.modules["triton"].__version__.split(".")[1])


def _is_on(variable: str, default: str) -> bool:
    return os.environ.get(variable, default).lower() in ("1", "true", "yes", "on", "y")


def _fuses(options: dict[str, Any]) -> bool:
    if re.search(r"fmad[= ]+false", options.get("ptx_options") or os.environ.get("PTXAS_OPTIONS", "")):
        return False
    asked = options.get("enable_fp_fusion")
    wanted = _is_on("TRITON_DEFAULT_FP_FUSION", "1") if asked is None else asked
    return bool(wanted) and not _is_on("TRITON_FORCE_DISABLE_FP_FUSION", "0")


def compiler_options(kernel: Any, options: dict[str, Any]) -> Options:
    """A jit function of Triton's follows the rules of its version."""
    for name in options:
        if not is_option(name):
            raise TypeError(f"'{name}' is neither a parameter of the kernel nor a launch option")
    if others := set(dict(options.get("extern_libs") or ())) - {"libdevice"}:
        raise failure(f"extern_libs may name only libdevice, which tritonc has itself, and not {min(others)}")
    if options.get("ir_override"):
        raise failure("the launch option ir_override is not supported: tritonc does not read Triton's IR")
    chosen: Options = [(ours, None) for name, ours in _SWITCHES.items() if options.get(name)]
    chosen += [
        (name.replace("_", "-"), str(options[name])) for name in ("num_warps", "num_stages") if options.get(name)
    ]
    if precision := os.environ.get("TRITON_F32_DEFAULT") or options.get("default_dot_input_precision"):
        chosen.append(("env", f"TRITON_F32_DEFAULT={precision}"))
    if not _fuses(options):
        chosen.append(("fp-fusion", "off"))
    for switch in ("block-scaled", "tensor-memory"):
        if _is_on(f"TRITONC_{switch.upper().replace('-', '_')}", ""):
            chosen.append((switch, None))
    if is_tritons(kernel) and triton_minor() > _OLDEST_STANDARD:
        chosen.append(("std", f"triton-3.{min(triton_minor(), _NEWEST_STANDARD)}"))
    return sorted(chosen)
