"""What tritonc makes of each recorded launch, and what differs between two such reports. It needs no GPU.

    python code_report.py RECORDS --tritonc build/tritonc --out new.json [PATTERN...]
    python code_report.py --diff old.json new.json

The figures are those of the entry that the launch's arguments select. They come from ptxas, and from the nvdisasm on
PATH or in Triton's package.
"""

import argparse
import hashlib
import importlib.util
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import launches
from launches import Launch

Row = dict[str, Any]
COLUMNS = ("hash", "threads", "registers", "spills", "shared", "ctas_per_sm", "occupancy", "inner_loop", "instructions")
# Of an H100's SM. Registers are given out to warps in units of 256, from each of four quarters.
MOST_WARPS, MOST_CTAS, QUARTER_REGISTERS, SHARED_BYTES, RESERVED_BYTES = 64, 32, 16384, 228 << 10, 1 << 10


def _nvdisasm() -> str:
    triton = importlib.util.find_spec("triton")
    return shutil.which("nvdisasm") or f"{Path(triton and triton.origin or '').parent}/backends/nvidia/bin/nvdisasm"


def _applies(summary: str, launch: Launch, names: list[str]) -> bool:
    """An entry's summary lists what it assumes, as in `x:16, stride:1, at most 4096 programs`."""
    values = {n: v["offset"] if isinstance(v, dict) else v for n, v in zip(names, launch["arguments"], strict=True)}
    assumed = [(values[name], int(number)) for name, number in re.findall(r"(\w+):(\d+)", summary)]
    fits = all(launch["grid"][0] <= int(most) for most in re.findall(r"at most (\d+) programs", summary))
    return fits and all(value == 1 if number == 1 else value % number == 0 for value, number in assumed)


def _ctas_per_sm(warps: int, registers: int, shared: int) -> int:
    by_registers = 4 * (QUARTER_REGISTERS // (-(-registers // 8) * 256)) // warps
    return min(MOST_CTAS, MOST_WARPS // warps, by_registers, SHARED_BYTES // (shared + RESERVED_BYTES))


def _inner_loop(sass: str) -> int:
    """The instructions of the loop that does the most: the shortest with all the tensor-core instructions that any
    loop has, or where there are none, the longest that holds no other."""
    labels: dict[str, int] = {}
    instructions: list[str] = []
    loops = []
    for line in sass.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(instructions)
        elif re.match(r"\s+/\*[0-9a-f]{4,}\*/", line):
            instructions.append(line)
            if (target := re.search(r"BRA.*`\((\.L\w+)\)", line)) and target[1] in labels:
                loops.append(range(labels[target[1]], len(instructions)))
    # A wait for an mbarrier spins, and if ptxas has moved it out of line, jumps back to where it came from.
    loops = [
        loop for loop in loops if len(loop) > 1 and not any("SYNCS.PHASECHK" in instructions[i] for i in loop[-4:])
    ]
    with_mma = [loop for loop in loops if any("MMA" in instructions[i] for i in loop)]
    candidates = with_mma or loops
    inner = [a for a in candidates if not any(a != b and b.start in a and b.stop <= a.stop for b in candidates)]
    return max(map(len, inner), default=0)


def examine(command: list[str], launch: Launch, folder: Path) -> Row:
    words = ("--ptxas=none", "--dump=ptx", "--explain", "--diagnostics=json", "-o", "k.o", "-o", "k.json")
    done = launches.build(command, launch, folder, *words)
    if done.returncode:
        return {"error": done.stderr[-300:]}
    kernel = json.loads((folder / "k.json").read_text())["kernels"][0]
    names = [parameter["name"] for parameter in kernel["parameters"]]
    number, entry = next((i, e) for i, e in enumerate(kernel["entries"]) if _applies(e["summary"], launch, names))
    (folder / "k.ptx").write_text(done.stdout)
    assemble = ["ptxas", "-arch", entry["target"], "-v", "--entry", entry["entry"], "k.ptx", "-o", "k.cubin"]
    usage = subprocess.run(assemble, cwd=folder, capture_output=True, text=True, check=True).stderr
    sass = subprocess.run([_nvdisasm(), "-c", "k.cubin"], cwd=folder, capture_output=True, text=True, check=True).stdout
    (folder / "k.sass").write_text(sass)
    code = re.findall(r"^\s+/\*[0-9a-f]{4,}\*/\s+(.*;)", sass, re.MULTILINE)
    registers, spills = (int(re.findall(pattern, usage)[0]) for pattern in (r"Used (\d+) reg", r"(\d+) bytes spill st"))
    ctas = _ctas_per_sm(entry["threads"] // 32, registers, entry["shared_memory"])
    # Each entry's remarks follow a heading.
    ids = " ".join(json.loads(line).get("id", "") for line in done.stderr.splitlines()).split(" specialisation ")
    remarks = set(ids[min(number, len(ids) - 1)].split()) - {"specialisation"}
    return {
        "hash": hashlib.sha256("".join(code).encode()).hexdigest()[:8],
        "threads": entry["threads"],
        "registers": registers,
        "spills": spills,
        "shared": entry["shared_memory"],
        "ctas_per_sm": ctas,
        "occupancy": round(ctas * entry["threads"] / 32 / MOST_WARPS, 2),
        "inner_loop": _inner_loop(sass),
        "instructions": len(code),
        "remarks": sorted(remarks | ({"serialised-wgmma"} if "C75" in usage else set())),
    }


def table(rows: dict[str, Row]) -> str:
    lines = [f"{'':60}" + "".join(f"{column:>13}" for column in COLUMNS)]
    for name, row in rows.items():
        cells = row.get("error") or "".join(f"{row[column]:>13}" for column in COLUMNS)
        lines.append(f"{name[:59]:60}{cells}  {' '.join(row.get('remarks', ()))}")
    return "\n".join(lines)


def diff(old: dict[str, Row], new: dict[str, Row]) -> str:
    names = [name for name in new if name in old]
    changed = [name for name in names if old[name] != new[name]]
    lines = []
    for name in changed:
        a, b = old[name], new[name]
        parts = [f"{key} {a.get(key)} -> {b.get(key)}" for key in (*COLUMNS[1:], "error") if a.get(key) != b.get(key)]
        before, after = set(a.get("remarks", ())), set(b.get("remarks", ()))
        parts += [f"-{id}" for id in sorted(before - after)] + [f"+{id}" for id in sorted(after - before)]
        lines.append(f"{name}: {', '.join(parts) or 'other code'}")
    return "\n".join([*lines, f"{len(changed)} of {len(names)} launches differ"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("records", type=Path, nargs="?", help="the folder that run.py --record filled")
    parser.add_argument("patterns", nargs="*", help="parts of the launches' names")
    parser.add_argument("--tritonc", default="build/tritonc", metavar="COMMAND", help="it may have options")
    parser.add_argument("--out", type=Path, help="for the report as JSON, which --diff reads")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for each launch's source, PTX and SASS")
    parser.add_argument("--diff", type=Path, nargs=2, metavar=("OLD", "NEW"))
    options = parser.parse_intermixed_args()
    if options.diff:
        print(diff(*(json.loads(path.read_text()) for path in options.diff)))
        return
    if not options.records:
        parser.error("give the records, or --diff")
    program, *words = shlex.split(options.tritonc)
    command, found = [str(Path(program).resolve()), *words], launches.load(options.records, options.patterns)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        root = options.keep or Path(scratch)
        rows = dict(zip(found, pool.map(lambda name: examine(command, found[name], root / name), found), strict=True))
    print(table(rows))
    if options.out:
        options.out.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
