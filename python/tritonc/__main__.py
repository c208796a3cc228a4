"""`python -m tritonc script.py`: runs a program with its Triton kernels compiled by tritonc."""

import argparse
import inspect
import os
import runpy
import sys

from . import _inherit, install
from ._pack import PackError
from ._record import RecordError


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tritonc", description="Run a program under tritonc.install().")
    parser.add_argument("--fallback", action="store_true", help="leave to Triton what tritonc cannot compile")
    parser.add_argument("--compare", action="store_true", help="run Triton too on each launch, and report differences")
    parser.add_argument("--tune", action="store_true", help="time a few schedules at each kernel's first launch")
    parser.add_argument("--record", metavar="APP.kernels", help="add the kernels that are launched to a manifest")
    parser.add_argument("--pack", metavar="APP.pack", help="take kernels from a pack that was built from a manifest")
    parser.add_argument("--no-compile", action="store_true", help="make a kernel that the pack lacks an error")
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module's name")
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not options.is_module and not os.path.exists(options.program):
        parser.error(f"there is no file {options.program}")

    settings = {name: value for name, value in vars(options).items() if name in inspect.signature(install).parameters}
    try:
        install(**settings)
    except (PackError, RecordError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")
    _inherit.pass_to_programs(settings)
    sys.argv = [options.program, *options.arguments]
    if options.is_module:
        runpy.run_module(options.program, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(options.program))
        runpy.run_path(options.program, run_name="__main__")


if __name__ == "__main__":
    main()
