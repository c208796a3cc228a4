"""When the machine fails the compiler: each fault gets a message, and no output is lost or left half written."""

import ctypes
import fcntl
import os
import platform
import resource
import select
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

SOURCE = Path(__file__).parent.parent / "runtime/accumulate.tri"


def names(tritonc):
    return sorted(path.name for path in tritonc.folder.iterdir())


def fake_program(tritonc, name, script):
    """Puts a shell script in a folder of its own, and returns an environment with that first on PATH."""
    path = tritonc.folder / tritonc.source(f"#!/bin/sh\n{script}\n", f"bin/{name}")
    path.chmod(0o755)
    return {"PATH": f"{path.parent}:{os.environ['PATH']}"}


def test_a_failure_leaves_older_outputs_alone(tritonc):
    (tritonc.folder / "k.h").write_text("older")
    (tritonc.folder / "folder.ir").mkdir()
    for other, message in [
        ("missing/k.ir", "No such file"),
        ("folder.ir", "Is a directory"),
        ("k" * 300 + ".ir", "too long"),
    ]:
        assert message in tritonc(SOURCE, "-o", "k.h", "-o", other, status=1).stderr
    tritonc(SOURCE, "-D", "BLOCK='wide'", "-o", "k.h", status=1)
    assert (tritonc.folder / "k.h").read_text() == "older"
    assert names(tritonc) == ["folder.ir", "k.h"]


def test_no_room_to_write(tritonc):
    (tritonc.folder / "k.h").write_text("older")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))  # noqa: E731
    assert "cannot write k.h: File too large" in tritonc(SOURCE, "-o", "k.h", preexec_fn=limit, status=1).stderr
    (tritonc.folder / "full.ir").symlink_to("/dev/full")
    assert "No space left" in tritonc(SOURCE, "-o", "k.h", "-o", "full.ir", status=1).stderr
    assert (tritonc.folder / "k.h").read_text() == "older"
    assert names(tritonc) == ["full.ir", "k.h"]


def test_read_only_folder(tritonc):
    def obey_modes():
        """Root would write anyway. For any other user this fails, and need not succeed."""
        drop_from_bounding_set, override_modes = 24, 1
        ctypes.CDLL(None).prctl(drop_from_bounding_set, ctypes.c_ulong(override_modes), 0, 0, 0)

    (tritonc.folder / "locked").mkdir(mode=0o555)
    done = tritonc(SOURCE, "-o", "k.ir", "-o", "locked/k.h", preexec_fn=obey_modes, status=1)
    assert "cannot write locked/k.h: Permission denied" in done.stderr
    assert names(tritonc) == ["locked"]


def test_an_output_that_is_a_link_stays_one(tritonc):
    (tritonc.folder / "real.h").write_text("older")
    (tritonc.folder / "k.h").symlink_to("real.h")
    tritonc(SOURCE, "-o", "k.h")
    assert (tritonc.folder / "k.h").is_symlink() and "accumulate" in (tritonc.folder / "real.h").read_text()


def test_many_compilers_some_killed_write_one_file(tritonc):
    versions = {tritonc.compile(SOURCE, f"-DBLOCK={block}", output="ir") for block in (64, 128)}
    commands = [[tritonc.path, SOURCE, f"-DBLOCK={64 << i % 2}", "-o", "k.ir"] for i in range(32)]
    running = [subprocess.Popen(command, cwd=tritonc.folder) for command in commands]
    for process in running[::4]:
        process.kill()
    while any(process.poll() is None for process in running):
        assert (tritonc.folder / "k.ir").read_text() in versions
        time.sleep(0.002)
    assert all(process.returncode == 0 for i, process in enumerate(running) if i % 4)
    assert (tritonc.folder / "k.ir").read_text() in versions


def test_a_kill_between_two_outputs_leaves_no_trace(tritonc):
    """The second is a pipe that is not read, and the compiler writes to it once the first is complete."""
    (tritonc.folder / "k.h").write_text("older")
    os.mkfifo(tritonc.folder / "pipe.ptx")
    pipe = os.open(tritonc.folder / "pipe.ptx", os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
    process = subprocess.Popen(
        [tritonc.path, SOURCE, "-DBLOCK=4096", "-o", "k.h", "-o", "pipe.ptx"], cwd=tritonc.folder
    )
    assert select.select([pipe], [], [], 300)[0]
    process.kill()
    assert process.wait() == -signal.SIGKILL
    os.close(pipe)
    assert (tritonc.folder / "k.h").read_text() == "older"
    assert names(tritonc) == ["k.h", "pipe.ptx"]


def test_a_kill_while_ptxas_runs_writes_nothing(tritonc):
    environment = fake_program(tritonc, "ptxas", "kill -KILL $PPID") | {"TMPDIR": str(tritonc.folder / "bin")}
    tritonc(SOURCE, "-o", "k.h", "-o", "k.o", env=environment, status=-signal.SIGKILL)
    assert names(tritonc) == ["bin"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
@pytest.mark.parametrize("program", ["ptxas", "cc"])
def test_an_interrupt_leaves_no_file_and_no_child(tritonc, program, number):
    script = f"mkdir $(echo $TMPDIR/tritonc-* | cut -d' ' -f1)/deeper; echo $$ >bin/child; kill -{number:d} $PPID"
    environment = fake_program(tritonc, program, f"{script}; exec sleep 300") | {"TMPDIR": str(tritonc.folder)}
    listen = lambda: signal.signal(number, signal.SIG_DFL)  # noqa: E731
    tritonc(SOURCE, "-o", "k.h", "-o", "k.so", env=environment, preexec_fn=listen, status=-number)
    assert names(tritonc) == ["bin"]
    assert not Path("/proc", (tritonc.folder / "bin/child").read_text().strip()).exists()


def test_a_signal_that_is_ignored_stays_so(tritonc):
    environment = fake_program(tritonc, "ptxas", 'kill -HUP $PPID; for last; do :; done; echo code >"$last"')
    tritonc(SOURCE, "-o", "k.cubin", env=environment, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    assert (tritonc.folder / "k.cubin").read_text().startswith("code\n")


def test_a_closed_pipe_leaves_no_scratch_folder(tritonc):
    reader, writer = os.pipe()
    os.close(reader)
    command = [tritonc.path, SOURCE, "-t", "cpu", "--dump=front", "-o", "k.so"]
    done = subprocess.run(command, cwd=tritonc.folder, env=os.environ | {"TMPDIR": str(tritonc.folder)}, stdout=writer)
    os.close(writer)
    assert done.returncode == -signal.SIGPIPE and names(tritonc) == ["k.so"]


@pytest.mark.parametrize(
    "words",
    [
        "run --save x=k.tri",
        "run --save x=link.npy",
        "run --save x=./helper.tri",
        "run --device sim --stats-json k.tri",
        "run --device sim --stats-json x.npy",
        "bench --time 1 -o link.csv",
    ],
)
def test_no_output_replaces_an_input(tritonc, words):
    tritonc.source("N = tl.constexpr(2)", "helper.tri")
    tritonc.source("from helper import N\n@triton.jit\ndef k(x):\n    tl.store(x, N)\n")
    np.save(tritonc.folder / "x.npy", np.zeros(1))
    for link in ("link.npy", "link.csv"):
        (tritonc.folder / link).symlink_to("k.tri")
    before = {path: path.read_bytes() for path in tritonc.folder.iterdir()}
    assert "would be overwritten" in tritonc(*words.split(), "k.tri", "-g", 1, "x=x.npy", status=2).stderr
    assert {path: path.read_bytes() for path in tritonc.folder.iterdir()} == before


def test_save_may_replace_an_array_but_not_twice(tritonc):
    np.save(tritonc.folder / "x.npy", np.ones(4, np.float32))
    tritonc("run", SOURCE, "-g", 1, "x=x.npy", "step=1.0", "n=4", "--save", "x=x.npy")
    assert (np.load(tritonc.folder / "x.npy") == 2).all()
    source = tritonc.source("@triton.jit\ndef k(x, y):\n    tl.store(x, 5)\n")
    words = ["run", source, "-g", 1, "x=x.npy", "y=x.npy", "--save", "x=o.npy", "--save", "y=o.npy"]
    assert "two different outputs" in tritonc(*words, status=2).stderr


def test_missing_programs(tritonc):
    bare = {"PATH": "/nonexistent", "CUDA_HOME": "/nonexistent"}
    tritonc(SOURCE, "-o", "k.ptx", "-o", "k.o", env=bare)
    assert "machine code" not in tritonc("inspect", "k.o").stdout
    assert "a .cubin needs ptxas" in tritonc(SOURCE, "-o", "k.cubin", env=bare, status=1).stderr
    assert "no cc on PATH" in tritonc(SOURCE, "-o", "k.so", env=bare, status=1).stderr
    assert "not a program" in tritonc(SOURCE, "--ptxas", "./nothing", "-o", "k.o", status=1).stderr
    assert (
        "scratch folder" in tritonc(SOURCE, "-t", "cpu", "-o", "k.so", env={"TMPDIR": "/nonexistent"}, status=1).stderr
    )
    assert "cannot read" in tritonc("absent.tri", "-o", "k.ptx", status=1).stderr
    assert names(tritonc) == ["k.o", "k.ptx"]


@pytest.mark.parametrize(
    "program, script, message",
    [
        ("ptxas", "echo 'no licence' >&2; exit 3", "ptxas failed with status 3:\nno licence"),
        ("ptxas", "echo 'Unsupported .version 8.7'; exit 255", "--ptxas none"),
        ("ptxas", "kill -SEGV $$", "ptxas was killed by signal 11"),
        ("ptxas", "exit 0", "cannot read"),
        ("cc", "echo broken; exit 1", "cc failed with status 1:\nbroken"),
    ],
)
def test_failing_programs(tritonc, program, script, message):
    environment = fake_program(tritonc, program, script) | {"TMPDIR": str(tritonc.folder)}
    assert message in tritonc(SOURCE, "-o", "k.so", env=environment, status=1).stderr
    assert names(tritonc) == ["bin"]


def test_missing_and_failing_emulator(tritonc):
    if platform.machine() == "aarch64":
        pytest.skip("needs a processor that has to emulate AArch64")
    words = ["run", SOURCE, "-t", "aarch64", "-g", 1, "x=ones:fp32:4", "step=1.0", "n=4", "--save", "x=x.npy"]
    for script, message in [("echo 'no memory' >&2; exit 3", "status 3: no memory"), ("exit 0", "status 0")]:
        assert message in tritonc(*words, env=fake_program(tritonc, "qemu-aarch64", script), status=1).stderr
    (tritonc.folder / "bin/qemu-aarch64").unlink()
    bare = {"PATH": str(tritonc.folder / "bin")}
    assert "needs ld.lld" in tritonc(*words, env=bare, status=1).stderr
    linkers = [shutil.which(f"ld.lld{suffix}") for suffix in ("", "-22", "-21", "-20", "-19")]
    (tritonc.folder / "bin/ld.lld").symlink_to(next(filter(None, linkers)))
    assert "qemu-user" in tritonc(*words, env=bare, status=1).stderr
    assert names(tritonc) == ["bin"]


def test_a_gpu_older_than_every_target(tritonc, mock_cuda):
    words = ["run", SOURCE, "--device", "cuda", "-g", 1, "x=ones:fp32:4", "step=1.0", "n=4"]
    assert "needs sm_75 or later" in tritonc(*words, env=mock_cuda | {"MOCK_CUDA_SM": "70"}, status=1).stderr


def test_a_ptx_output_never_runs_ptxas(tritonc):
    tritonc(SOURCE, "-o", "k.ptx", "-o", "k.json", env=fake_program(tritonc, "ptxas", "exit 1"))


def test_ptxas_findings_become_warnings_at_the_kernel(tritonc):
    environment = fake_program(
        tritonc,
        "ptxas",
        """for last; do :; done; echo code > "$last"
        echo "ptxas info    : (C7510) Potential Performance Loss: serialized in the function 'accumulate'"
        echo "ptxas info    : Function properties for accumulate"
        echo "    64 bytes stack frame, 120 bytes spill stores, 136 bytes spill loads" """,
    )
    messages = tritonc(SOURCE, "-o", "k.cubin", env=environment).stderr
    assert "accumulate.tri:2:5: warning: accumulate spills registers on sm_80 (120 bytes stored and 136" in messages
    assert "warning: ptxas serialises tensor-core instructions on sm_80: (C7510)" in messages
    assert "error: accumulate spills" in tritonc("check", SOURCE, "--werror", env=environment, status=1).stderr


@pytest.mark.parametrize(
    ("registers", "spilled", "is_heavy"), [(24, 264, True), (44, 812, True), (64, 252, False), (255, 812, False)]
)
def test_an_entry_that_spills_heavily_is_compiled_again_with_narrow_shared_stores(
    tritonc, registers, spilled, is_heavy
):
    source = """
        @triton.jit
        def k(x, y):
            at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
            tl.store(y + at, tl.dot(tl.load(x + at) * 3, tl.load(x + at) * 2))
    """
    script = f"""for word; do case $word in *.ptx) input=$word; esac; done; cat "$input" > "$word"
        echo "ptxas info    : Function properties for k"
        echo "    64 bytes stack frame, {spilled} bytes spill stores, {spilled} bytes spill loads"
        echo "ptxas info    : Used {registers} registers, used 1 barriers" """
    environment = fake_program(tritonc, "ptxas", script)
    messages = tritonc(tritonc.source(source), "-T*=*fp16:16", "-o", "k.cubin", env=environment).stderr
    assert messages.count("spills registers") == 1
    assert ("st.shared.v" not in (tritonc.folder / "k.cubin").read_text()) == is_heavy


def test_a_ptxas_too_old_to_work_in_parallel(tritonc):
    script = """case $1 in --split*) echo "ptxas fatal   : Unknown option '-split-compile'"; exit 255;; esac
        for last; do :; done; echo its-own-code > "$last" """
    done = tritonc(SOURCE, "-o", "k.o", "--werror", env=fake_program(tritonc, "ptxas", script))
    assert not done.stderr and b"its-own-code" in (tritonc.folder / "k.o").read_bytes()


def test_real_spills_are_reported(tritonc, ptxas):
    source = """
    @triton.jit
    def k(x: "*fp32", n: tl.int32):
        i = tl.arange(0, 512 * 32)
        total = tl.zeros([512 * 32], tl.float32)
        for step in range(n):
            total += tl.sum(total) * tl.load(x + step) + i
        tl.store(x + i, total)
    """
    done = tritonc(tritonc.source(source), "-w", 1, "-o", "k.cubin", "-o", "k.json")
    threads = int((tritonc.folder / "k.json").read_text().split('"threads": ')[1].split(",")[0])
    assert ("spills registers" in done.stderr) == (512 * 32 // threads > 255)


def test_file_names_stay_text(tritonc):
    name = "a b;$(touch hit)`touch hit`'\"*\\"
    source = tritonc.source(SOURCE.read_text(), f"{name}.tri")
    (tritonc.folder / f"{name}.tmp").mkdir()
    tritonc(source, "-o", f"{name}.so", "-o", f"{name}.h", env={"TMPDIR": f"{name}.tmp"})
    assert names(tritonc) == [f"{name}.{extension}" for extension in ("h", "so", "tmp", "tri")]
