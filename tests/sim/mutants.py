"""Copies of some PTX, each without one of its barriers, waits or fences."""

import re
from dataclasses import dataclass

SYNCHRONISATION = re.compile(
    r"\b(?P<name>(bar|barrier|fence|mbarrier\.(arrive|try_wait)|cp\.async\.mbarrier|tcgen05\.(fence|wait|commit)"
    r"|(wgmma|cp\.async|cp\.async\.bulk)\.(fence|commit_group|wait_group|wait_all))\b[\w.:]*)\s*(?P<first>[%\w]*)[^;]*;"
)


@dataclass
class Site:
    ptx: str
    found: re.Match

    def __str__(self):
        before = self.ptx[: self.found.start()]
        source_line = re.findall(r"\.loc\s+\d+ (\d+)", before)[-1:]
        return f"{self.found['name']} at PTX line {len(before.splitlines())}, source line {''.join(source_line)}"

    def replaced(self, instruction):
        return self.ptx[: self.found.start()] + instruction + self.ptx[self.found.end() :]

    def deleted(self):
        """Any guard stays, so something must stand in. A wait on an mbarrier passes at once."""
        is_wait = "try_wait" in self.found["name"]
        return self.replaced(f"mov.pred {self.found['first']}, 1;" if is_wait else "nanosleep.u32 0;")


def sites(ptx, entry):
    start = ptx.index(f".entry {entry}(")
    end = ptx.find(".entry", start + 1)
    return [Site(ptx, found) for found in SYNCHRONISATION.finditer(ptx, start, len(ptx) if end < 0 else end)]
