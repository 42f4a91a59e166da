"""How our time and memory grow with the work, and how we treat flash. No other driver takes part."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from . import disks, workloads
from .disks import Disk
from .drivers import RAW, Sample, Work, measure, mounted
from .layout import Layout
from .probes import Finding, Probe, duration, patience
from .system import GIB, KIB, MIB, Settings, run


def sample(settings: Settings, disk: Disk, work: Work) -> Sample:
    return measure(settings, disk, work, limit=patience(settings))


def ratio(times: dict[int, list[float]]) -> str:
    short, long = (median(times[count]) for count in sorted(times))
    return f"{long / short:.1f} times as long ({duration(long)})"


def crowded_folder(settings: Settings, kind: str) -> Iterator[Finding]:
    few = settings.scaled(10_000) if kind == "exfat" else min(settings.scaled(2000), 2000)
    times: dict[int, list[float]] = {few: [], 10 * few: []}

    def fill(root: Path, count: int) -> None:
        workloads.fill_folder(root / "photos", count)

    with disks.memory(settings) as disk:
        for count in list(times) * settings.runs:
            disk.format(kind)
            times[count].append(sample(settings, disk, partial(fill, count=count)).seconds)
    yield "ten times the names with one prefix", f"{ratio(times)} for {10 * few:,}"


def huge_volume(settings: Settings, kind: str) -> Iterator[Finding]:
    with disks.sparse_image(settings, 0) as image:
        run(settings.swiftfat, "format", image, "--type", kind, "--size", 2048 * GIB)
        with image.open("rb") as file:
            layout = Layout(file)
            size, offset = layout.ledger_size, layout.ledger_offset

        def read_ledger(device: Path) -> None:
            flags = "iflag=direct,skip_bytes"
            run("dd", f"if={device}", "of=/dev/null", "bs=1M", f"skip={offset}", f"count={-(-size // MIB)}", flags)

        times, reads = [], []
        with disks.paced(settings, image) as disk:
            for _ in range(settings.runs):
                disk.drop_cache()
                before, start = disk.traffic()[0], time.perf_counter()
                with mounted(settings, disk.path) as mount:
                    os.statvfs(mount.folder)
                    times.append(time.perf_counter() - start)
                    reads.append(disk.traffic()[0] - before)
            text = f"{duration(median(times))}, "
            if kind == "exfat":
                raw = median(measure(settings, disk, read_ledger, RAW).seconds for _ in range(settings.runs))
                text += f"{median(times) / raw:.1f} times the reading of its bitmap"
            else:
                text += f"reads {median(reads) / KIB:,.0f} KiB of a {size / MIB:.0f} MiB FAT"
    yield "mount and df of a 2 TiB stick", text


def million_files(settings: Settings, kind: str) -> Iterator[Finding]:
    folders = settings.scaled(1000)
    with disks.memory(settings) as disk:
        source = workloads.albums(settings, folders, 1000)
        # Filling it through a mount would take minutes.
        shape = "--type", kind, "--cluster-size", 32 * KIB
        run(settings.swiftfat, "format", disk.path, *shape, "--from", source.parent)
        listing = sample(settings, disk, partial(workloads.list_tree, count=folders * 1000))
    peak = (listing.peak_memory or 0) / MIB
    yield f"list {folders * 1000:,} files on a mount", f"{duration(listing.seconds)}, {peak:.0f} MiB"


def beside_a_copy(settings: Settings, kind: str) -> Iterator[Finding]:
    size = settings.scaled(128) * MIB
    source = workloads.large_file(settings, size)
    idle: list[float] = []
    busy: list[float] = []

    def look(folder: Path) -> float:
        time.sleep(0.002)
        start = time.perf_counter()
        for entry in os.scandir(folder):
            entry.stat()
        return time.perf_counter() - start

    def copy(root: Path) -> None:
        run("cp", source, root / "large")
        run("sync", root / "large")

    def work(root: Path) -> None:
        idle.extend(look(root / "photos") for _ in range(100))
        with ThreadPoolExecutor(1) as pool:
            copying = pool.submit(copy, root)
            while not busy or not copying.done():
                busy.append(look(root / "photos"))
            copying.result()

    with disks.stick(settings) as disk:
        disk.format(kind)
        sample(settings, disk, lambda root: workloads.fill_folder(root / "photos", 20))
        written = sample(settings, disk, work).bytes_written
    yield (
        "ls -l of 20 files during a copy",
        f"{median(busy) * 1e3:.1f} ms, worst {max(busy) * 1e3:.0f} ms; idle {median(idle) * 1e3:.1f} ms",
    )
    yield f"bytes written by a copy of {size // MIB} MiB", f"{written / size:.4f} times its size"


def four_files(settings: Settings, kind: str) -> Iterator[Finding]:
    size = settings.scaled(128) * MIB

    def write_in_turns(root: Path) -> None:
        with ExitStack() as stack:
            files = [stack.enter_context((root / str(number)).open("wb", buffering=0)) for number in range(4)]
            for file in files * (size // (64 * KIB)):
                file.write(b"x" * (64 * KIB))

    def read(root: Path, readers: int) -> None:
        with ThreadPoolExecutor(readers) as pool:
            list(pool.map(workloads.read_file, root.iterdir()))

    times: dict[int, list[float]] = {1: [], 4: []}
    with disks.memory(settings) as disk:
        disk.format(kind)
        sample(settings, disk, write_in_turns)
        with disk.path.open("rb") as device:
            runs = Layout(device).runs_of_files()
        # One time is mostly the cost of fresh pages of memory, which varies severalfold.
        for readers in list(times) * 7 * settings.runs:
            times[readers].append(sample(settings, disk, partial(read, readers=readers)).seconds)
    yield f"four files of {size // MIB} MiB written side by side", f"at most {max(runs)} pieces each"
    yield "four readers at once, against in turn", f"{median(times[1]) / median(times[4]):.1f} times as fast"


PROBES: list[Probe] = [crowded_folder, huge_volume, million_files, beside_a_copy, four_files]
