"""Show how near the inner loop of each AArch64 dot comes to its instruction's peak, in llvm-mca's model.

The peak is that of a loop which holds the multiplications alone. The exit status is 1 if a loop is under 85% of it.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
TARGET = 0.85
MULTIPLY = re.compile(r"\t(fmla|fmlal2?|sdot|smmla|bfmmla)\t")
PROCESSORS = {"neoverse-v2": "aarch64", "tsv110": "ascend"}


def inner_loop(tritonc: str, processor: str, element: str) -> list[str]:
    """The loop with the most multiplications, of the library's matmul."""
    command = [tritonc, str(ROOT / "ops" / "matmul.tri"), "-n", "matmul", "-t", PROCESSORS[processor]]
    command += ["--cpu", processor, "-T*=i32", f"-T[abc]=*{element}", "-DBM=96", "-DBN=64", "-DBK=64"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, "-o", f"{folder}/k.s"], check=True)
        assembly = Path(folder, "k.s").read_text()
    loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?\tb\.\w+\t\1\n)", assembly, re.MULTILINE)
    return max((str(body).splitlines() for _, body in loops), key=lambda lines: len(multiplications(lines)))


def multiplications(lines: list[str]) -> list[str]:
    return [line for line in lines if MULTIPLY.match(line)]


def cycles(mca: str, processor: str, lines: list[str]) -> float:
    """Of one iteration."""
    command = [mca, "-mtriple=aarch64", f"-mcpu={processor}", "-iterations=500"]
    report = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True, check=True).stdout
    return int(report.partition("Total Cycles:")[2].split()[0]) / 500


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tritonc", default=str(ROOT / "build" / "tritonc"))
    parser.add_argument("--mca", default=shutil.which("llvm-mca-22") or "llvm-mca")
    options = parser.parse_args()
    print(f"{'processor':14}{'type':6}{'instruction':13}{'count':>6}{'cycles':>8}{'of peak':>9}")
    shares = []
    for processor in PROCESSORS:
        for element in ("fp64", "fp32", "fp16", "bf16", "i8"):
            loop = inner_loop(options.tritonc, processor, element)
            work, taken = multiplications(loop), cycles(options.mca, processor, loop)
            shares.append(cycles(options.mca, processor, work) / taken)
            print(f"{processor:14}{element:6}{work[0].split()[0]:13}{len(work):6}{taken:8.1f}{shares[-1]:9.0%}")
    return int(min(shares) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
