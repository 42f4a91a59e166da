"""What it costs to doubt a card: verified copies, reading the surface, and the test for fakes."""

import json
import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from . import disks
from .probes import Finding, Probe, duration
from .system import GIB, KIB, MIB, Settings, run, temporary_folder
from .tools import Cost, Image, Swiftfat

CARD = 64 * GIB


def make_files(folder: Path, count: int, size: int) -> Path:
    for number in range(count):
        file = folder / f"DCIM/{100 + number // 1000}CAMERA/IMG_{number:06}.JPG"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(random.Random(number).randbytes(size))
    return folder / "DCIM"


@contextmanager
def card(settings: Settings, kind: str, cluster_size: int = 32 * KIB) -> Iterator[Path]:
    with disks.sparse_image(settings, 0) as image:
        Swiftfat(settings).format(Image(image, kind, CARD, cluster_size))
        yield image


def raw_read(device: Path, size: int) -> Cost:
    start = time.perf_counter()
    run("dd", f"if={device}", "of=/dev/null", "bs=4M", "iflag=direct,count_bytes", f"count={size}")
    return Cost(time.perf_counter() - start)


def one_turn(settings: Settings, kind: str, source: Path) -> dict[str, Cost]:
    perform, costs = Swiftfat(settings).perform, {}
    for flags in [], ["--verify"]:
        with card(settings, kind) as image, disks.paced(settings, image) as disk, temporary_folder(settings) as out:
            for words in ["put", disk.path, source, "/"], ["get", disk.path, source.name, out]:
                costs[" ".join([str(words[0]), *flags])] = perform(*words, *flags)
            run("diff", "-rq", source, out / source.name)
            if flags:
                volume = json.loads(perform("info", disk.path, "--json").output)
                costs["check --surface"] = perform("check", disk.path, "--surface")
                costs["a raw read"] = raw_read(disk.path, CARD - volume["freeBytes"])
    return costs


def verifying(settings: Settings, kind: str) -> Iterator[Finding]:
    """The raw read is of all that is not free, so of the tables too."""
    for count, size in (settings.scaled(64), 4 * MIB), (settings.scaled(8000), 20 * KIB):
        with temporary_folder(settings) as folder:
            source = make_files(folder, count, size)
            turns = [one_turn(settings, kind, source) for _ in range(settings.runs)]
        seconds = {job: median(turn[job].seconds for turn in turns) for job in turns[0]}
        for job, base in ("put --verify", "put"), ("get --verify", "get"), ("check --surface", "a raw read"):
            yield (
                f"{job}, {count:,} files of {size // KIB:,} KiB",
                f"{duration(seconds[job])}, {seconds[job] / seconds[base]:.2f} times {base}",
            )


def testing(settings: Settings, kind: str) -> Iterator[Finding]:
    with card(settings, kind) as image, disks.paced(settings, image) as disk, temporary_folder(settings) as state:
        os.environ["XDG_STATE_HOME"] = str(state)
        yield "test a sound card", str(Swiftfat(settings).perform("test", disk.path))


def many_files(settings: Settings, kind: str) -> Iterator[Finding]:
    perform = Swiftfat(settings).perform
    for count in settings.scaled(30_000), settings.scaled(200_000):
        with card(settings, kind, 4 * KIB) as image, temporary_folder(settings) as folder:
            source, os.environ["XDG_STATE_HOME"] = make_files(folder, count, 100), str(folder)
            jobs: dict[str, list[object]] = {
                "put --verify": [source, "/"],
                "get --verify": [source.name, folder / "out"],
                "check --surface": [],
                "test --force": [],
            }
            for job, words in jobs.items():
                command, flag = job.split()
                peak = perform(command, image, *words, flag).peak_memory
                yield f"memory of {job}, {count:,} files", f"{peak / MIB:.0f} MiB"


PROBES: list[Probe] = [verifying, testing, many_files]
