"""Writes the first inputs of each fuzz target: seeds.py TRITONC FOLDER."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
sys.path.insert(0, str(ROOT / "tests" / "cases"))
import run as cases  # noqa: E402

SIGNATURE = ["-s", "*fp32:16, *fp32, i32, fp32, True, 64"]
COMMANDS = [
    "-s *fp32:16,*fp16,i32:1,fp32,False,128 -t sm_80,sm_90a -w 8 -ns3 -on f -o k.o -MD -MF k.d --werror",
    "check -T [xo]*=*bf16 -T n=u64:16 --type=factor=fp64 -D BLOCK=1<<5 -g cdiv(n,BLOCK),2,min(n,3) --explain",
    "-T *=i32 -T x=*i8 -T out=*u8 --variants EVEN=True,False -t cuda:90:32 --env A=1 --diagnostics json -n scale",
    "run -t ascend --cpu neoverse-n1 --local-memory 192K -g 1,2 x=range:fp32:4x8[3:] out=@x[1:] n=7 factor=-inf",
    "run --grid 1 -T x=*bf16 x=random:fp32:n,2 out=ones:fp8e5:2*n n=2**3 factor=0.5 EVEN=None --rtol 1e-3 --atol 0",
    "bench -g cdiv(n,BLOCK) --sweep n=4..64 --sweep m=1..9+4 x=zeros:i64:n,m out=@x factor=m -t x86_64 --seed 3",
    "tune -g n//BLOCK --at n=16,factor=2 --try BLOCK=16,32 --config BLOCK=8,num_warps=2 x=ones:u1:n out=@x -j 2",
]
TUNING = """tritonc-tuning 1

kernel scale
device sm_90a NVIDIA H100 80GB HBM3
n=16, x=*fp32, out=*fp32 => BLOCK=16, num_warps=1  # 1.5 us
n=4096, x=*fp32, out=*fp32 => BLOCK=256, num_warps=4, num_stages=2
device sm_80 NVIDIA A100
n=64, x=*fp16, MODE='a#b=>c' => BLOCK=32

kernel other
device cpu znver4
=> SHAPE=(1, 2)
"""
MANIFEST = """tritonc-kernels: 1
defaults: &all {types: {"*": "*fp32", n: i32, factor: fp32}}
kernels:
  - {file: options.tri, kernel: scale, grid: "cdiv(n, BLOCK)", variants: {EVEN: [True, False], n: [1, "i32:16", i32]}}
  - {<<: *all, file: options.tri, name: other, variants: [{kind: {a: {num-warps: 2}}}], cpu: {constants: {BLOCK: 8}}}
"""


def sources():
    cases.stand_in_for_triton()
    for path in sorted((ROOT / "tests" / "cases").glob("*/*.py")):
        options = ["kernel-name kernel"]
        for name, value in cases.load(path).case(np.random.default_rng(0))["args"].items():
            if isinstance(value, np.ndarray):
                kind = {"f": "fp", "b": "u"}.get(value.dtype.kind, value.dtype.kind)
                options.append(f"type {name}=*{kind}{8 * value.itemsize}")
            elif value is None or re.search(rf"\b{name}: tl.constexpr", path.read_text()):
                options.append(f"define {name}={value!r}")
            else:
                options.append(f"type {name}={'fp32' if isinstance(value, float) else 'i32'}")
        yield "".join(f"#{option}\n" for option in options) + path.read_text().split("\ndef case(")[0]
    for path in [*ROOT.glob("tests/cases/*/*.tri"), *ROOT.glob("examples/*/*.tri")]:
        yield path.read_text()


def arrays():
    for dtype in ["?", "i1", ">u2", "<i8", "f2", ">f4", "f8", "V2", "c8", "i4,f4"]:
        for version, shape, order in [((1, 0), (3,), "C"), ((2, 0), (2, 1, 3), "F"), ((3, 0), (), "C")]:
            file = io.BytesIO()
            np.lib.format.write_array(file, np.zeros(shape, dtype, order), version)
            yield file.getvalue()


def outputs(tritonc, folder, source, *calls):
    for *options, name in calls:
        subprocess.run([tritonc, source, *options, "--ptxas", "none", "-o", folder / name], check=True)
        yield (folder / name).read_bytes()


def main(tritonc, folder):
    os.makedirs(folder, exist_ok=True)
    scale, matmul = HERE / "options.tri", ROOT / "ops" / "matmul.tri"
    product = "-n matmul -T *=i32:16 -T [abc]=*fp16:16 -T [bc]_n=i32:1 -T a_k=i32:1 -D BM=64 -D BN=16 -D BK=16 -w 4"
    ptx = [
        *outputs(tritonc, folder, scale, [*SIGNATURE, "k.ptx"]),
        *outputs(tritonc, folder, matmul, *([*product.split(), "-t", gpu, "k.ptx"] for gpu in ("sm_80", "sm_90a"))),
    ]
    binaries = [["k.npubin"], ["-t", "cpu", "-g", "n", "k.o"], ["-t", "sm_80,sm_90a", "k.o"]]
    seeds = {
        "source": sources(),
        "options": (command.replace(" ", "\n") for command in COMMANDS),
        "npy": arrays(),
        "binary": outputs(tritonc, folder, scale, *([*SIGNATURE, *call] for call in binaries)),
        "tuning": [TUNING],
        "manifest": [MANIFEST, (ROOT / "examples" / "07-llm" / "model.kernels").read_text()],
        "ptx": (re.sub(rb"//.*|\.loc.*", b"", re.sub(rb"scale|matmul", b"k", text)) for text in ptx),
    }
    for target, inputs in seeds.items():
        os.makedirs(folder / target, exist_ok=True)
        for index, data in enumerate(inputs):
            (folder / target / f"seed-{index}").write_bytes(data.encode() if isinstance(data, str) else data)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
