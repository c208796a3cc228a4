"""Deletes each barrier, wait and fence that tritonc emits for a softmax, a matmul and an attention kernel. One that
the simulator does not miss is either needless or a gap in its checks."""

import re

import pytest
from mutants import sites
from ptx_runner import ROOT

KERNELS = ROOT / "bench" / "kernels"
# Which slot of a ring is used last, and whether any is, depends on the trip count, so some barriers are needed
# at one size only. Every size of a kernel compiles to the same PTX.
CALLS = {
    "softmax": ["rows.py --grid 2 x=random:fp16:2,4096 out=zeros:fp16:2,4096 stride=4096 cols=4000 BLOCK=4096"],
    "matmul": [
        "matmul.py --grid 2 a=ones:fp16:256,576 b=ones:fp16:576,64 c=zeros:fp16:256,64 bias=None"
        f" M={m} N={n} K={k} a_m=576 a_k=1 b_k=64 b_n=1 c_m=64 c_n=1 BM=128 BN=64 BK=32"
        for m, n, k in ((256, 64, 448), (208, 48, 512), (256, 64, 576), (256, 64, 0))
    ]
    + [  # rows that straddle cache lines, which a cluster shares
        "matmul.py --grid 2 a=ones:fp16:256,576 b=ones:fp16:576,80 c=zeros:fp16:256,64 bias=None M=256 N=64 K=576"
        f" a_m=576 a_k=1 b_k=80 b_n=1 c_m=64 c_n=1 BM=128 BN=64 BK=32 --sm-count 2 --seed {seed}"
        for seed in (0, 1)
    ],
    "attention": [
        "attention.py --grid 4 q=ones:fp16:512,16 k=ones:fp16:512,16 v=ones:fp16:512,16"
        f" out=zeros:fp16:512,16 S=512 scale=0.125 D=16 CAUSAL=True BM=128 BN=64 --seed {seed}"
        " --schedule specialised=1,turns=0"  # turns order no data, but stand in for barriers that do
        for seed in (0, 1)
    ],
}


# A third program reuses the first one's accumulator. Attention is not here, since the weights that it sends vouch for
# the scores that it has read, so that their own release is not missed.
TENSOR_CALLS = {
    "matmul": [
        "matmul.py --grid 3 a=ones:fp16:384,192 b=ones:fp16:192,64 c=zeros:fp32:384,64 bias=None"
        f" M=384 N=64 K=192 a_m=192 a_k=1 b_k=64 b_n=1 c_m=64 c_n=1 BM=128 BN=64 BK=64 --seed {seed}"
        for seed in (0, 1)
    ],
    "fading_sum": [
        f"{ROOT}/tests/sim/fading_sum.tri --grid 1 b=ones:fp16:512,64 c=zeros:fp32:64,64 n=8 --seed {seed}"
        for seed in (0, 1)
    ],
}


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("name", CALLS)
def test_every_mutant_is_caught(tritonc, name, target):
    check_mutants(tritonc, name, CALLS[name], target)


@pytest.mark.parametrize("name", TENSOR_CALLS)
def test_every_mutant_of_tensor_memory_is_caught(tritonc, name):
    check_mutants(tritonc, name, TENSOR_CALLS[name], "sm_100a --tensor-memory")


def check_mutants(tritonc, name, calls, target):
    def run(call, *options):
        source, *arguments = call.split()
        device = [
            "--device",
            "sim",
            "--target",
            *target.split(),
            "--quiet",
            *([] if "--sm-count" in call else ["--sm-count", 1]),
        ]
        return tritonc("run", KERNELS / source, "-n", name, *device, *arguments, *options, status=None)

    def fault_of(ptx):
        (tritonc.folder / "mutant.ptx").write_text(ptx)
        return next(filter(None, (run(call, "--ptx", "mutant.ptx").stderr for call in calls)), "")

    original = run(calls[0], "--dump=ptx", "--explain")
    ptx, entry = original.stdout, re.search(r"launched (\w+)", original.stderr)[1]
    assert not fault_of(ptx)
    caught, survivors = 0, []
    for site in sites(ptx, entry):
        fault = fault_of(site.deleted())
        if fault:
            assert re.search(
                "error: .*(race on|deadlock|nothing has written|wait|fence|arrival|tensor memory)", fault
            ), fault
            caught += 1
        elif fault_of(site.replaced("trap;")):  # otherwise it is on a path that these inputs do not take
            survivors.append(str(site))
    assert caught and not survivors, "\n".join(survivors)
