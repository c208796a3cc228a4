"""Each check, on a small kernel that is right and on the same kernel with one thing wrong."""

import numpy as np
import pytest
from ptx_runner import Map, kernel, run

OWN_WORD = "mad.lo.u32 %r1, %thread, 4, %smem;"
LEADER = "setp.eq.u32 %p0, %thread, 0;"
TMA_LOAD = (
    "cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%smem], [%map, {0}], [%smem+4096];"
)
TMA_STORE = "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%map, {0}], [%smem];"
WGMMA = """wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16
    {%r10, %r11, %r12, %r13}, {%r4, %r4, %r4, %r4}, %rd1, 1, 1, 1, 0;"""


def word_of(other):
    return f"xor.b32 %r2, %thread, {other}; mad.lo.u32 %r2, %r2, 4, %smem;"


def launch(body, threads=128, seed=0, **options):
    arrays = {"x": np.arange(1, 1001, dtype=np.uint32)}
    ptx = kernel(body, "x", "map", attributes=options.pop("attributes", ""))
    return run(ptx, arrays, ["x", Map("x", (128,), 0)], threads=threads, shared=8192, seed=seed, **options)


# A part in angle brackets is needed. Without it, the simulator must find the fault that is named before the colon.
NEEDED = {
    "exchange between warps": f"""{OWN_WORD} {word_of(32)}
        st.shared.u32 [%r1], %thread; <race unwritten: bar.sync 0;> ld.shared.u32 %r3, [%r2];
        <race: bar.sync 0;> st.shared.u32 [%r1], 777;""",
    "exchange between lanes": f"""{OWN_WORD} {word_of(1)}
        st.shared.u32 [%r1], %thread; <race: bar.warp.sync -1;> ld.shared.u32 %r3, [%r2];
        <race: bar.warp.sync -1;> st.shared.u32 [%r1], 777;""",
    "bytes of one word": """and.b32 %r1, %thread, 31; shr.u32 %r2, %thread, 5; mad.lo.u32 %r1, %r1, 4, %smem;
        add.u32 %r2, %r1, %r2; st.shared.u8 [%r2], %thread; <race unwritten: bar.sync 0;> ld.shared.u32 %r3, [%r1];""",
    "copies of one value": """<unwritten: st.shared.u32 [%smem], 5;> ld.shared.u32 %r3, [%smem];
        <race: bar.sync 0;> st.shared.u32 [%smem], 6;""",
    "shared atomics": f"""{LEADER} @%p0 st.shared.u32 [%smem], 0; <race unwritten: bar.sync 0;>
        red.shared.add.u32 [%smem], 1; <race: bar.sync 0;> @%p0 ld.shared.u32 %r3, [%smem];""",
    "named barrier": f"""{OWN_WORD} {word_of(64)} setp.lt.u32 %p0, %thread, 64;
        @%p0 st.shared.u32 [%r1], 1; <deadlock race unwritten: @%p0 bar.arrive 3, 128;>
        <race unwritten: @!%p0 bar.sync 3, 128;> @!%p0 ld.shared.u32 %r3, [%r2];""",
    "cp.async": f"""{OWN_WORD} {word_of(1)}
        cp.async.ca.shared.global [%r1], [%x], 4; <wait: cp.async.commit_group;>
        cp.async.ca.shared.global [%r1+512], [%x], 4, 0; <wait: cp.async.commit_group;>
        <wait: cp.async.wait_group 1;> ld.shared.u32 %r3, [%r1];
        <wait: bar.warp.sync -1;> ld.shared.u32 %r3, [%r2]; <wait: cp.async.wait_all;>""",
    "cp.async of lanes that diverge": f"""{OWN_WORD} {word_of(32)} {LEADER} @%p0 bra late;
        cp.async.ca.shared.global [%r1], [%x], 4; cp.async.commit_group;
        cp.async.ca.shared.global [%r1+512], [%x], 4; cp.async.commit_group; cp.async.wait_group 1; bra joined;
        late: cp.async.ca.shared.global [%r1], [%x], 4; cp.async.commit_group;
        cp.async.ca.shared.global [%r1+512], [%x], 4; cp.async.commit_group; <wait: cp.async.wait_group 1;>
        joined: bar.sync 0; ld.shared.u32 %r3, [%r2]; cp.async.wait_all;""",
    "TMA load": f"""{OWN_WORD} {LEADER}
        <unwritten: @%p0 mbarrier.init.shared.b64 [%smem+4096], 1;> <fence: fence.mbarrier_init.release.cluster;>
        <race unwritten: bar.sync 0;>
        <deadlock: @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%smem+4096], 512;> <deadlock: @%p0 {TMA_LOAD}>
        <wait unwritten: mbarrier.try_wait.parity.shared.b64 %p1, [%smem+4096], 0;> ld.shared.u32 %r3, [%r1];""",
    "TMA store": f"""{OWN_WORD} {LEADER}
        st.shared.u32 [%r1], 1; <fence: fence.proxy.async.shared::cta;> <race unwritten: bar.sync 0;>
        @%p0 {TMA_STORE} <wait: @%p0 cp.async.bulk.commit_group;> <wait: @%p0 cp.async.bulk.wait_group.read 0;>
        <wait race fence: bar.sync 0;> st.shared.u32 [%r1], 2;""",
    "one lane arrives for its warp": f"""{OWN_WORD} {word_of(32)} {LEADER}
        @%p0 mbarrier.init.shared.b64 [%smem+4096], 4; bar.sync 0;
        st.shared.u32 [%r1], 1; <race: bar.warp.sync -1;> and.b32 %r3, %thread, 31; setp.eq.u32 %p1, %r3, 0;
        @%p1 mbarrier.arrive.shared.b64 _, [%smem+4096];
        mbarrier.try_wait.parity.shared.b64 %p1, [%smem+4096], 0; ld.shared.u32 %r3, [%r2];""",
    "lanes arrive one after the other": f"""{OWN_WORD} {word_of(32)} {LEADER}
        @%p0 mbarrier.init.shared.b64 [%smem+4096], 128; bar.sync 0; @%p0 bra late;
        cp.async.ca.shared.global [%r1], [%x], 4; cp.async.wait_all; mbarrier.arrive.shared.b64 _, [%smem+4096];
        bra joined; late: cp.async.ca.shared.global [%r1], [%x], 4; <wait: cp.async.wait_all;>
        mbarrier.arrive.shared.b64 _, [%smem+4096];
        joined: mbarrier.try_wait.parity.shared.b64 %p1, [%smem+4096], 0; ld.shared.u32 %r3, [%r2];""",
    "a waiter is not lapped": f"""{LEADER} @%p0 mbarrier.init.shared.b64 [%smem], 1; bar.sync 0;
        @%p0 mbarrier.arrive.shared.b64 _, [%smem]; mbarrier.try_wait.parity.shared.b64 %p1, [%smem], 0;
        <race deadlock: bar.sync 0;> @%p0 mbarrier.arrive.shared.b64 _, [%smem];""",
    "wgmma": f"""{OWN_WORD} st.shared.u32 [%r1], 1; <fence: fence.proxy.async;> <race: bar.sync 0;>
        shr.u32 %r2, %smem, 4; cvt.u64.u32 %rd1, %r2; or.b64 %rd1, %rd1, 0x80000;
        <fence: wgmma.fence.sync.aligned;> {WGMMA} <wait: wgmma.commit_group.sync.aligned;>
        <wait: wgmma.wait_group.sync.aligned 0;> add.f32 %r10, %r10, %r11;
        <fence: wgmma.fence.sync.aligned;> {WGMMA} wgmma.commit_group.sync.aligned;
        <wait: wgmma.wait_group.sync.aligned 0;> add.u32 %r4, %r4, 1;""",
    "a polled value steers a barrier": f"""{LEADER} ld.volatile.global.u32 %r1, [%x];
        @%p0 st.shared.u32 [%smem], %r1; <race unwritten: bar.sync 0;> ld.shared.u32 %r2, [%smem];
        setp.eq.u32 %p1, %r2, 0; @%p1 bra skipped; bar.sync 0; skipped: setp.eq.u32 %p2, %r1, 0; @%p2 bra met;
        add.u32 %r3, %r1, 1; met: bar.sync 0;""",
    "global store then load": """mad.wide.u32 %rd1, %thread, 4, %x;
        xor.b32 %r2, %thread, 32; mad.wide.u32 %rd2, %r2, 4, %x;
        st.global.u32 [%rd1], 0; <race: bar.sync 0;> ld.global.u32 %r3, [%rd2];""",
}


def without(text, dropped):
    """The text with one needed part left out, and the faults that this may cause."""
    head, *parts = text.split("<")
    kinds = []
    for index, part in enumerate(parts):
        needed, rest = part.split(">")
        names, code = needed.split(": ", 1)
        kinds += names.split() if index == dropped else []
        head += ("" if index == dropped else code) + rest
    return head, kinds


def assert_every_part_is_needed(text, **options):
    assert launch(without(text, None)[0], **options).message is None
    for dropped in range(text.count("<")):
        body, kinds = without(text, dropped)
        result = launch(body, **options)
        assert result.kind in kinds, (dropped, result.facts)


@pytest.mark.parametrize(
    "steered",
    [
        "@%p1 bra again;",
        "@%p1 bra skipped; bar.sync 0; skipped: mov.u32 %r3, 0;",
        "@%p1 bar.sync 0;",
    ],
)
def test_a_barrier_may_not_hang_on_what_each_warp_polls_for_itself(steered):
    body = (
        f"again: bar.sync 0; ld.volatile.global.u32 %r1, [%x]; and.b32 %r2, %r1, 3; setp.eq.u32 %p1, %r2, 0; {steered}"
    )
    assert launch(body).kind == "deadlock"
    assert launch(body, threads=32).message is None
    assert launch(body.replace(".volatile", "")).message is None


@pytest.mark.parametrize("name", NEEDED)
@pytest.mark.parametrize("seed", [0, 1, 9])
def test_every_part_is_needed(name, seed):
    assert_every_part_is_needed(NEEDED[name], seed=seed)


@pytest.mark.parametrize("seed", [0, 1, 9])
def test_a_cluster_shares_a_slot(seed):
    """Block 0 fills a slot of both blocks twice, and each tells it when it has read its copy."""
    multicast = TMA_LOAD.replace("bytes ", "bytes.multicast::cluster ").replace("];", "], 3;")
    fill = f"@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%smem+4096], 512; @%p2 {multicast}"
    text = f"""{OWN_WORD} {LEADER} mov.u32 %r4, %cluster_ctarank; setp.eq.and.u32 %p2, %r4, 0, %p0;
        @%p0 mbarrier.init.shared.b64 [%smem+4096], 1; @%p0 mbarrier.init.shared.b64 [%smem+4104], 2;
        fence.mbarrier_init.release.cluster; bar.sync 0;
        <race unwritten: barrier.cluster.arrive.relaxed; barrier.cluster.wait;>
        griddepcontrol.launch_dependents; griddepcontrol.wait; mapa.shared::cluster.u32 %r5, %smem, 0;
        {fill} mbarrier.try_wait.parity.shared.b64 %p1, [%smem+4096], 0; ld.shared.u32 %r3, [%r1];
        <fence: fence.proxy.async.shared::cta;> <race deadlock: bar.sync 0;>
        <deadlock: @%p0 mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r5+4104];>
        <race wait deadlock: @%p2 mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p1, [%smem+4104], 0;>
        {fill} <wait race: mbarrier.try_wait.parity.shared.b64 %p1, [%smem+4096], 1;> ld.shared.u32 %r3, [%r1];"""
    assert_every_part_is_needed(text, seed=seed, grid=4, cluster=2)


ELEMENT = "mad.lo.u32 %r1, %block, 256, %thread; mad.wide.s32 %rd1, %r1, 4, %x;"
MESSAGES = [
    (f"{ELEMENT} ld.global.u32 %r2, [%rd1];", "bounds", "load reads x[1000], but x has 1000 elements (program 3)"),
    ("st.global.u32 [%x+-4], 0;", "bounds", "store writes x[-1], but x has 1000 elements (program 0)"),
    ("ld.global.v2.u64 {%rd1, %rd2}, [%x+3992];", "bounds", "load reads x[1000], but"),
    ("mul.lo.s32 %r1, %block, 0x40000000; shl.b32 %r1, %r1, 1; mad.wide.s32 %rd1, %r1, 4, %x; ld.u32 %r2, [%rd1];",
     "bounds", "has 1000 elements; 32-bit offset arithmetic seems to have wrapped from 2147483648"),
    ("mov.u64 %rd1, 0; ld.global.u32 %r1, [%rd1];", "bounds", "load reads address 0x0, which is in no array"),
    ("ld.global.v2.u32 {%r1, %r2}, [%x+4];", "misaligned", "load reads 8 bytes at x[1], which is not aligned to 8"),
    ("st.shared.u32 [%smem+8192], 0;", "bounds", "at byte 8192 of shared memory, which has 8192 bytes"),
    ("st.shared.u32 [%smem], %thread;", "race", "writes byte 0, which a store by another lane of that warp writes"),
    ("st.global.u32 [%x+8], %block;", "conflict",
     "store writes x[2], but program 0 writes a different value there (program 1)"),
    ("// tritonc.program 41, %block, 0\ntrap;", "assertion", "the kernel trapped (program 41)"),
    ("st.global.u32 [%x], 0; ld.global.nc.u32 %r1, [%x];", "illegal", "non-coherent load reads x[0]"),
    ("bar.sync 1, 512;", "deadlock", "warp 0 waits at barrier 1, which 256 of 512 threads have reached"),
    ("again: ld.volatile.global.u32 %r1, [%x]; setp.eq.u32 %p0, %r1, 1; @%p0 bra again;",
     "deadlock", "spins on memory"),
    ("setp.lt.u32 %p0, %thread, 7; @%p0 bar.sync 0;", "illegal", "its guard holds only in 0x7f"),
    ("setmaxnreg.inc.sync.aligned.u32 200;", "deadlock", "waits for registers that no other warp gives up"),
    (f"{LEADER} @%p0 mbarrier.init.shared.b64 [%smem], 2; bar.sync 0;"
     "@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%smem], 64;"
     "mbarrier.try_wait.parity.shared.b64 %p1, [%smem], 0;",
     "deadlock", "at byte 0, which lacks 1 of 2 arrivals and 64 bytes"),
    (f"{LEADER} @%p0 mbarrier.init.shared.b64 [%smem], 1; @%p0 st.shared.u32 [%smem+4], 0;"
     "@%p0 mbarrier.arrive.shared.b64 _, [%smem];", "illegal", "has been overwritten"),
    ("call.uni slow_path;", "ptx", "calls no function but vprintf"),
    ("tex.1d.v4.f32.s32 %r1, %r2;", "ptx", "does not know the instruction `tex.1d.v4.f32.s32`"),
    ("add.banana.s32 %r1, %r2, %r3;", "ptx", "does not know the instruction `add.banana.s32`"),
    ("add.s32 %r1, %r2;", "ptx", "these operands do not fit"),
    ("add.s32 %r1, %r2, %r999;", "ptx", "does not know `%r999`"),
    ("{ inner: ret; } bra inner;", "ptx", "there is no label `inner`"),
]  # fmt: skip


@pytest.mark.parametrize("body, kind, message", MESSAGES, ids=[row[2][:50] for row in MESSAGES])
def test_message(body, kind, message):
    result = launch(body, threads=256, grid=4, attributes=".maxnreg 128")
    assert result.kind == kind and message in result.message, result.facts


def test_a_race_names_both_places():
    result = launch(
        f"{OWN_WORD} {word_of(1)}\n.loc 1 4 2\nst.shared.u32 [%r1], 1;\n.loc 1 5 31\nld.shared.u32 %r3, [%r2];"
    )
    assert result.fact("at") == "k.tri:5:31"
    assert result.fact("ptx").endswith("ld.shared.u32 %r3, [%r2];")
    assert result.fact("other").endswith("st.shared.u32 [%r1], 1;")


def test_a_phase_that_could_be_missed_is_a_race_even_where_it_was_seen():
    """Warp 1 says through global memory that it has passed, which fixes the schedule and orders nothing."""
    body = f"""{LEADER} @%p0 mbarrier.init.shared.b64 [%smem], 1; bar.sync 0;
        @%p0 mbarrier.arrive.shared.b64 _, [%smem]; mbarrier.try_wait.parity.shared.b64 %p1, [%smem], 0;
        red.global.add.u32 [%x], 1; again: ld.volatile.global.u32 %r1, [%x]; setp.le.u32 %p1, %r1, 64; @%p1 bra again;
        @%p0 mbarrier.arrive.shared.b64 _, [%smem];"""
    assert "phase 1 can complete before warp 1 has seen the one before it" in launch(body, 64).message


def test_the_launch_must_fit():
    assert "requires a block of 64 x 1 x 1 threads" in launch("", attributes=".reqntid 64").message
    assert "cannot be cut into clusters of 2" in launch("", grid=3, cluster=2).message
    assert "needs sm_90" in run(kernel("elect.sync _|%p0, -1;", target="sm_80"), {}).message


@pytest.mark.parametrize("seed", [0, 1, 9])
def test_a_lock_orders_the_stores_of_programs_and_of_lanes(seed):
    body = """again: atom.acquire.gpu.global.cas.b32 %r1, [%x], 1, 0; setp.ne.u32 %p0, %r1, 1; @%p0 bra again;
        ld.global.u32 %r2, [%x+4]; add.u32 %r2, %r2, 1; st.global.u32 [%x+4], %r2;
        atom.release.gpu.global.exch.b32 %r1, [%x], 1;"""
    assert launch(body, 64, seed, grid=6)["x"][1] == 2 + 6 * 64


def test_more_programs_than_multiprocessors_can_wait_for_each_other():
    body = "red.global.add.u32 [%x], 1; again: ld.acquire.gpu.u32 %r1, [%x]; setp.le.u32 %p0, %r1, 20; @%p0 bra again;"
    assert launch(body, 1, grid=20)["x"][0] == 21


def test_a_block_must_outlive_the_uses_of_its_memory():
    body = f"""{LEADER} barrier.cluster.arrive; barrier.cluster.wait; xor.b32 %r1, %block, 1;
        mapa.shared::cluster.u32 %r2, %smem, %r1; @%p0 st.shared::cluster.u32 [%r2], 1;"""
    assert "may exit while a store" in launch(body, grid=2, cluster=2).message
    assert launch(f"{body} barrier.cluster.arrive; barrier.cluster.wait;", grid=2, cluster=2).message is None


def test_a_wait_cannot_name_another_block():
    body = f"""{LEADER} setp.eq.and.u32 %p2, %block, 1, %p0; @%p2 mbarrier.init.shared.b64 [%smem], 1;
        barrier.cluster.arrive; barrier.cluster.wait; mapa.shared::cluster.u32 %r2, %smem, 1;
        mbarrier.try_wait.parity.shared::cluster.b64 %p1, [%r2], 0;"""
    assert "waits on an mbarrier of another block" in launch(body, grid=2, cluster=2).message


def test_a_tensor_map_that_was_written_to_is_refused():
    copy = "".join(f"ld.u64 %rd1, [%map+{at}]; st.global.u64 [%x+{at}], %rd1;" for at in range(0, 128, 8))
    store = f"""st.shared.v4.u32 [%r1], {{0, 0, 0, 0}}; fence.proxy.async; bar.sync 0;
        @%p0 {TMA_STORE.replace("%map", "%x")} cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
    start = f"{LEADER} mad.lo.u32 %r1, %thread, 16, %smem; {copy}"
    assert launch(start + store, 32).message is None
    assert "did not make this tensor map" in launch(f"{start} st.global.u64 [%x+96], 0; {store}", 32).message


def test_a_range_of_registers_hides_an_outer_one():
    body = "mov.u32 %r1, 7; { .reg .b32 %r<2>; mov.u32 %r1, 8; mov.u32 %r2, 9; } st.global.v2.u32 [%x], {%r1, %r2};"
    assert list(launch(body, 1)["x"][:2]) == [7, 9]


def test_statistics():
    body = """mad.wide.u32 %rd1, %thread, 16, %x; mad.lo.u32 %r1, %thread, 16, %smem;
        mad.lo.u32 %r2, %thread, 128, %smem;
        .loc 1 1 1
        ld.global.v4.u32 {%r4, %r5, %r6, %r7}, [%rd1];
        .loc 1 2 1
        st.global.u32 [%rd1], %r4;
        .loc 1 3 1
        st.shared.v4.u32 [%r1], {%r4, %r5, %r6, %r7}; bar.sync 0; ld.shared.u32 %r4, [%smem]; bar.sync 0;
        .loc 1 4 1
        st.shared.u32 [%r2], 0;"""
    result = launch(body, threads=32)
    assert result.stats(1).items() >= {"loaded": 512, "sectors": 16, "used": 512, "wide": 32}.items()
    assert result.stats(2).items() >= {"stored": 128, "sectors": 16, "used": 128, "wide": 0}.items()
    assert result.stats(3).items() >= {"conflicts": 0, "barriers": 2}.items()
    assert result.stats(4)["conflicts"] == 31
