"""Growing a FAT32 volume beside libparted, and sorting one beside fatsort."""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from . import disks
from .probes import Finding, Probe, duration, patience
from .system import MIB, Settings, run, temporary_folder
from .tools import Swiftfat

SECTOR = 512
START = MIB


@dataclass(frozen=True)
class Outcome:
    seconds: float
    written: int


def make_card(settings: Settings, image: Path, size: int, source: Path) -> None:
    """One partition of FAT32, with the files of `source` in the order of the host's listing."""
    table = image.with_suffix(".table")
    table.write_text(f"{START // SECTOR},{size // SECTOR},c\n")
    run("sh", "-c", 'sfdisk -q "$0" <"$1"', image, table)
    run("mkfs.vfat", "-F", 32, "-s", 8, "--offset", START // SECTOR, image, size // 1024)
    run("mcopy", "-s", "-i", f"{image}@@{START}", source, "::", limit=patience(settings))


def timed(settings: Settings, card: Path, source: Path, command: Callable[[Path], list[object]]) -> Outcome:
    """Runs a tool on a copy of the card, at the stick's pace, and then reads the files back."""
    with disks.sparse_image(settings, 0) as image:
        run("cp", "--sparse=always", card, image)
        with disks.paced(settings, image) as disk:
            before, start = disk.traffic()[1], time.perf_counter()
            run(*command(disk.path), limit=patience(settings))
            disk.flush()
            outcome = Outcome(time.perf_counter() - start, disk.traffic()[1] - before)
        with temporary_folder(settings) as folder:
            Swiftfat(settings).perform("check", image)
            run("mcopy", "-s", "-i", f"{image}@@{START}", f"::{source.name}", folder)
            run("diff", "-rq", source, folder / source.name)
    return outcome


def compare(settings: Settings, card: Path, source: Path, rival: str, *commands: Callable[[Path], list[object]]) -> str:
    turns = [[timed(settings, card, source, command) for command in commands] for _ in range(settings.runs)]
    ours, theirs = (Outcome(median(each.seconds for each in runs), runs[0].written) for runs in zip(*turns))
    return (
        f"{duration(ours.seconds)}, writes {ours.written / MIB:.1f} MiB; {ours.seconds / theirs.seconds:.2f} of "
        f"{rival}'s time, which writes {theirs.written / MIB:.1f} MiB"
    )


def growing(settings: Settings, kind: str) -> Iterator[Finding]:
    if kind != "fat32":
        return
    count, (old, new) = settings.scaled(256), (1024 * MIB, 4096 * MIB)
    with temporary_folder(settings) as folder, disks.sparse_image(settings, new + 8 * MIB) as card:
        for number in range(count):
            photo = folder / f"DCIM/{100 + number // 32}CAMERA/IMG_{number:04}.JPG"
            photo.parent.mkdir(parents=True, exist_ok=True)
            photo.write_bytes(random.Random(number).randbytes(2 * MIB))
        make_card(settings, card, old, folder / "DCIM")
        yield (
            f"grow 1 GiB with {2 * count} MiB of files to 4 GiB",
            compare(
                settings,
                card,
                folder / "DCIM",
                "libparted",
                lambda device: [settings.swiftfat, "resize", device, "--size", new],
                lambda device: [
                    "fatresize",
                    "--force",
                    "--quiet",
                    "--size",
                    f"{new // MIB}Mi",
                    "--partition",
                    1,
                    device,
                ],
            ),
        )


def sorting(settings: Settings, kind: str) -> Iterator[Finding]:
    if kind != "fat32":
        return
    count, size = settings.scaled(10_000), 1024 * MIB
    with temporary_folder(settings) as folder, disks.sparse_image(settings, START + size) as card:
        for number in random.Random(1).sample(range(count), count):
            track = folder / f"Music/Artist {number // 200}/Album {number // 20}/{number % 20 + 1} Track.mp3"
            track.parent.mkdir(parents=True, exist_ok=True)
            track.write_text(str(number))
        make_card(settings, card, size, folder / "Music")
        # fatsort takes only a bare volume, so it gets a loop device on the partition.
        on_partition = (
            'part=$(losetup --find --show --direct-io=on --offset "$1" "$0"); fatsort -qn "$part"; '
            'status=$?; sync "$part"; losetup --detach "$part"; exit $status'
        )
        yield (
            f"sort {count:,} files in folders of 20",
            compare(
                settings,
                card,
                folder / "Music",
                "fatsort",
                lambda device: [settings.swiftfat, "sort", device],
                lambda device: ["sh", "-c", on_partition, device, START],
            ),
        )


PROBES: list[Probe] = [growing, sorting]
