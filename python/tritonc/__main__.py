"""`python -m tritonc script.py`: runs a program with its Triton kernels compiled by tritonc."""

import argparse
import os
import runpy
import sys

from . import _inherit, install


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tritonc", description="Run a program under tritonc.install().")
    parser.add_argument("--fallback", action="store_true", help="leave to Triton what tritonc cannot compile")
    parser.add_argument("--compare", action="store_true", help="run Triton too on each launch, and report differences")
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module's name")
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not options.is_module and not os.path.exists(options.program):
        parser.error(f"there is no file {options.program}")

    settings = {"fallback": options.fallback, "compare": options.compare}
    install(**settings)
    _inherit.pass_to_programs(settings)
    sys.argv = [options.program, *options.arguments]
    if options.is_module:
        runpy.run_module(options.program, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(options.program))
        runpy.run_path(options.program, run_name="__main__")


if __name__ == "__main__":
    main()
