"""What the oldest and the newest targets add to the simulator's instructions and checks."""

import numpy as np
import pytest
from ptx_runner import kernel, run

ROUND_TRIP = """
tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%smem], 32;
bar.sync 0;
ld.shared.b32 %r0, [%smem];
tcgen05.st.sync.aligned.32x32b.x1.b32 [%r0 + 3], {%thread};
tcgen05.wait::st.sync.aligned;
tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r1}, [%r0 + 3];
tcgen05.wait::ld.sync.aligned;
tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r0, 32;
mad.wide.u32 %rd0, %thread, 4, %out;
st.global.b32 [%rd0], %r1;
"""


def run_body(body, target, **arrays):
    arrays = {"out": np.zeros(32, np.uint32)} | arrays
    return run(kernel(body, *arrays, target=target), arrays, shared=16)


def test_tensor_memory_keeps_what_is_stored():
    np.testing.assert_array_equal(run_body(ROUND_TRIP, "sm_100a")["out"], np.arange(32))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tcgen05.wait::st.sync.aligned;", "", "after a tcgen05.st"),
        ("tcgen05.wait::ld.sync.aligned;", "", "after a tcgen05.ld"),
        ("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r0, 32;", "", "exits with tensor memory"),
        ("{%r1}, [%r0 + 3]", "{%r1}, [%r0 + 4]", "nothing has written"),
        ("{%r1}, [%r0 + 3]", "{%r1}, [%r0 + 32]", "allocated tensor memory"),
        ("{%r1}, [%r0 + 3]", "{%r1}, [%r0 + 0x200003]", "reaches lanes 0 to 31"),
        ("[%smem], 32", "[%smem], 48", "a power of two"),
    ],
)
def test_a_misuse_of_tensor_memory_is_a_fault(old, new, message):
    assert message in run_body(ROUND_TRIP.replace(old, new), "sm_100a").message


@pytest.mark.parametrize(
    ("target", "body", "message"),
    [
        ("sm_120a", ROUND_TRIP, "has no tensor memory"),
        ("sm_75", "cp.async.commit_group;", "needs sm_80"),
        ("sm_75", "cvt.rn.f16x2.f32 %r0, %r1, %r2;", "needs sm_80"),
        ("sm_75", "redux.sync.add.s32 %r0, %r1, -1;", "needs sm_80"),
    ],
    ids=["tcgen05", "cp.async", "cvt", "redux"],
)
def test_a_target_lacks_other_generations_instructions(target, body, message):
    assert message in run_body(body, target).message


def test_fp4_conversions_round_to_even_and_saturate():
    body = """
        .reg .b8 pair;
        mad.wide.u32 %rd0, %thread, 4, %x; ld.global.f32 %r0, [%rd0]; neg.f32 %r1, %r0;
        cvt.rn.satfinite.e2m1x2.f32 pair, %r1, %r0;
        cvt.rn.f16x2.e2m1x2 %r2, pair;
        mad.wide.u32 %rd0, %thread, 4, %out; st.global.b32 [%rd0], %r2;
    """
    x = np.resize(np.float32([0, 0.25, 0.3, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 5.1, 7, np.inf]), 32)
    want = np.resize([0, 0, 0.5, 1, 1, 2, 2, 4, 4, 6, 6, 6], 32)
    np.testing.assert_array_equal(
        run_body(body, "sm_120a", x=x)["out"].view(np.float16).reshape(32, 2).T, [want, -want]
    )
