"""Arguments that overlap, and programs that wait for each other."""

import contextlib
from dataclasses import replace

from blocks import I32, Undefined

ATTEMPTS = 6


def overlapped(w, program, arrays):
    """The program with some arrays laid over a written one, and its arrays; or the same, if that has no meaning."""
    plain = [array for name, array in arrays.items() if program.arguments[name].split()[1] in ("small", "wide")]
    aliased = {value[1:] for value in program.arguments.values() if str(value).startswith("@")}
    for _ in range(ATTEMPTS if any(array.is_written for array in plain) else 0):
        written = w.pick(*(array for array in plain if array.is_written))
        alike = [array for array in plain if array.dtype == written.dtype and array is not written]
        group = sorted([written, *w.random.sample(alike, min(len(alike), w.pick(1, 1, 2, 4)))], key=order_in(program))
        arguments = dict(program.arguments)
        for array in group[1:]:
            if array.name not in aliased:
                span = max(array.high, group[0].high)
                shift = w.pick(0, 0, 1, -1, 16, -16, 64, span // 32 * 16, -(span // 32 * 16), group[0].high)
                arguments[array.name] = f"@{group[0].name}{shift:+}"
        changed = replace(program, arguments=arguments)
        with contextlib.suppress(Undefined):
            return changed, changed.meaning()
    return program, arrays


def order_in(program):
    return lambda array: list(program.arguments).index(array.name)


def take_turns(w):
    """Waits for the program before this one, and passes a running total on to the next."""
    flags, totals = (w.array(I32, "signal") for _ in range(2))
    number = "tl.program_id(0) + tl.num_programs(0) * (tl.program_id(1) + tl.num_programs(1) * tl.program_id(2))"
    turn = w.let("n", f"tl.atomic_add({w.array(I32, 'signal')}, 1)" if w.chance(0.3) else number)
    poll = w.pick(
        f"tl.load({flags} + {turn} - 1, volatile=True)",
        f"tl.load({flags} + {turn} - 1, volatile=True)",
        f"tl.atomic_add({flags} + {turn} - 1, 0)",
        f"tl.atomic_cas({flags} + {turn} - 1, 1, 1)",
        f"tl.atomic_load({flags} + {turn} - 1)",
        f"tl.atomic_poll({flags} + {turn} - 1, 1).to(tl.int32)",
    )
    total, seen, span = w.let("n", "1"), w.let("n", "0"), f"tl.arange(0, {w.pick(32, 256, 1024)})"
    with w.suite(f"if {turn} > 0:"):
        with w.suite(f"while {seen} == 0:"):
            w.line(f"{seen} = {poll}")
            if w.chance(0.6):  # work with barriers, which gives the same in every round
                w.line(f"{total} = tl.sum(tl.load({w.array(I32, 'index')} + {span}))")
            if w.chance(0.3):
                w.line(f"tl.store({w.array(I32, 'zero')} + {turn} * 1024 + {span}, {span})")
        w.line(f"{total} += tl.atomic_add({totals} + {turn} - 1, 0)")
    w.line(f"tl.store({totals} + {turn}, {total})")
    w.line("tl.debug_barrier()")
    w.line(f"tl.atomic_{w.pick('xchg', 'store')}({flags} + {turn}, 1)")
