"""Building, filling and emptying an image with no mount, beside mkfs.vfat and mcopy."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from . import disks, workloads
from .probes import Finding, Probe
from .system import GIB, KIB, MIB, Settings, run, temporary_folder
from .tools import Cost, Image, Mtools, Swiftfat, Tool


@dataclass(frozen=True)
class Race:
    settings: Settings
    image: Image
    source: Path
    # We come first.
    tools: list[Tool]

    def build(self, tool: Tool, verifies: bool) -> Cost:
        self.image.erase()
        cost = tool.build(self.image, self.source)
        if verifies:
            self.verify(tool)
        return cost

    def put(self, tool: Tool, verifies: bool) -> Cost:
        self.image.erase()
        Swiftfat(self.settings).format(self.image)
        cost = tool.put(self.image, self.source)
        if verifies:
            self.verify(tool)
        return cost

    def get(self, tool: Tool, verifies: bool) -> Cost:
        """Reads whatever image the last job left, which is the same one for every tool."""
        with temporary_folder(self.settings) as folder:
            cost = tool.get(self.image, self.source.name, folder)
            if verifies:
                run("diff", "-rq", self.source, folder / self.source.name)
        return cost

    def verify(self, writer: Tool) -> None:
        """Where there are two tools, each reads what the other wrote."""
        disks.check(self.image.path, self.image.kind)
        self.get(self.tools[self.tools.index(writer) - 1], verifies=True)


def tools_for(settings: Settings, kind: str) -> list[Tool]:
    return [Swiftfat(settings), Mtools(settings)] if kind == "fat32" else [Swiftfat(settings)]


def verdict(turns: list[list[Cost]]) -> str:
    ours, *others = (median(cost.seconds for cost in costs) for costs in zip(*turns))
    text = str(Cost(ours, max(costs[0].peak_memory for costs in turns)))
    return text + "".join(f"; {ours / other:.2f} of mtools' time" for other in others)


def race(settings: Settings, kind: str, source: Path, subject: str) -> Iterator[Finding]:
    tools = tools_for(settings, kind)
    with disks.sparse_image(settings, 0) as path:
        jobs = Race(settings, Image(path, kind, settings.scaled(1) * 2 * GIB, 4 * KIB), source, tools)
        for name, job in ("format --from", jobs.build), ("put", jobs.put), ("get", jobs.get):
            turns = [[job(tool, turn == 0) for tool in tools] for turn in range(settings.runs)]
            yield f"{name}, {subject}", verdict(turns)


def listing(settings: Settings, kind: str) -> Iterator[Finding]:
    folders, files_in_each = settings.scaled(100), 500
    count = folders * files_in_each
    with disks.sparse_image(settings, 0) as path:
        image = Image(path, kind, 2 * GIB, 4 * KIB)
        Swiftfat(settings).build(image, workloads.albums(settings, folders, files_in_each))
        turns = [[tool.list(image) for tool in tools_for(settings, kind)] for _ in range(settings.runs)]
    for cost in turns[0]:
        workloads.require_count(cost.output.count(".jpg"), count)
    yield f"ls -R, {count:,} files", verdict(turns)


def small_files(settings: Settings, kind: str) -> Iterator[Finding]:
    count = settings.scaled(5000)
    return race(settings, kind, workloads.tree(settings, count), f"{count:,} small files")


def large_file(settings: Settings, kind: str) -> Iterator[Finding]:
    size = settings.scaled(512)
    return race(settings, kind, workloads.large_file(settings, size * MIB), f"a file of {size:,} MiB")


PROBES: list[Probe] = [small_files, listing, large_file]
