"""Times swiftfat beside ext4, its FUSE peers and the raw device. Run it as root, after `swift build -c release`.

Each job starts on a cold mount, and ends when the driver has exited and the device is flushed.
What a driver wrote is read back, and ours is also judged by fsck. Figures are medians. A column
with ÷ is our time over another's, for each kind, so below 1 we are faster. A dash means that one of
the two failed or passed the limit. CPU time and peak memory are the driver's, and the spread is
the range of our times over their median.

rivals:
  peer    exfat-fuse or fusefat
  ext4    the kernel's
  raw     dd on the bare device, for the large file
  image   an ordinary user's mount of an image file, beside the loop device in memory

groups:
  large   write and read one large file
  tree    copy, read, list and delete a tree of small files
  folder  fill one folder with more and more files
  log     append to a file, 4 KiB at a time
  images  format --from, put and get, beside mkfs.vfat and mcopy
  growth  ten times the work, 2 TiB, a million files, latency, fragments, idling (swiftfat alone)
  link    a large copy over `swiftfat serve`, against the link's rate (swiftfat alone)
  reshape resize beside libparted, and sort beside fatsort, on the stick
  cards   verified copies, check --surface and test, on a stick of 64 GiB

The last five make their own disks, and run only if they are named.
"""

import argparse
import os
import platform
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from . import (
    cards,
    charts,
    disks,
    fragments,
    growth,
    idle,
    image_growth,
    images,
    jobs,
    lineup,
    link,
    reshaping,
    summary,
)
from .comparison import Comparison, Result
from .drivers import IMAGE, PEERS, US
from .probes import Probe, survey
from .system import Failure, Settings, TooSlow, show_progress
from .table import Table

SOLOS: dict[str, list[Probe]] = {
    "images": images.PROBES,
    "growth": growth.PROBES + fragments.PROBES + idle.PROBES + image_growth.PROBES,
    "link": [link.large_copy],
    "reshape": reshaping.PROBES,
    "cards": cards.PROBES,
}
# For each kind, rival and group, the programs that it needs and their packages.
PACKAGES = {
    "exfat": {"mkfs.exfat": "exfatprogs", "mount.exfat-fuse": "exfat-fuse"},
    "fat32": {"mkfs.vfat": "dosfstools", "fusefat": "fusefat"},
    "ext4": {"mkfs.ext4": "e2fsprogs"},
    "image": {"fusermount3": "fuse3"},
    "images": {"mcopy": "mtools", "time": "time"},
    "growth": {"time": "time"},
    "cards": {"time": "time"},
    "reshape": {"fatresize": "fatresize", "fatsort": "fatsort", "mcopy": "mtools", "sfdisk": "fdisk", "time": "time"},
}


def list_of(known: list[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = known if text == "all" else text.split(",")
        if not set(names) <= set(known):
            raise argparse.ArgumentTypeError(f"choose among {','.join(known)}, or all")
        return list(dict.fromkeys(names))

    return parse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    where = parser.add_mutually_exclusive_group().add_argument
    where("--disks", type=list_of([*jobs.SIZES]), default="memory,fast,stick", help="default: %(default)s")
    where("--device", type=Path, help="ERASE this block device, once you confirm it, and run there")
    add("--kinds", type=list_of([*PEERS]), default="exfat,fat32", help="default: %(default)s")
    add("--groups", type=list_of([*jobs.GROUPS, *SOLOS]), default=",".join(jobs.GROUPS), help="default: %(default)s")
    add("--rivals", type=list_of(lineup.RIVALS), default="all", help="default: %(default)s")
    add("--runs", type=int, default=3, help="how often each job runs (default: %(default)s)")
    add("--limit", type=float, metavar="SECONDS", help="give a job up after this (default: 6, or 60 on a device)")
    add("--scale", type=float, default=1, help="multiply the size of every job")
    add("--quick", action="store_true", help="one run of tiny jobs, which only shows that the benchmark works")
    add("--markdown", action="store_true", help="print the tables as docs/performance.md has them")
    add("--charts", type=Path, metavar="DIR", help="write speed.svg and folder.svg there")
    built = Path(__file__).resolve().parents[2] / ".build/release"
    add("--binaries", type=Path, default=built, metavar="DIR", help="where swiftfat and PacedDisk are")
    arguments = parser.parse_args()
    if arguments.limit is None:
        arguments.limit = 60 if arguments.device else 6
    if arguments.quick:
        arguments.runs, arguments.scale = 1, 0.01
    if not all(0 < number < 1e6 for number in (arguments.runs, arguments.limit, arguments.scale)):
        parser.error("--runs, --limit and --scale take positive numbers")
    return arguments


def require_tools(arguments: argparse.Namespace) -> None:
    if os.geteuid() != 0:
        raise Failure("block devices need root. Run it with sudo.")
    for name in ("swiftfat", "PacedDisk"):
        if not (arguments.binaries / name).exists():
            raise Failure(f"there is no {arguments.binaries / name}. Run `swift build -c release`.")
    needs = [PACKAGES.get(name, {}) for name in arguments.kinds + arguments.rivals + arguments.groups]
    missing = sorted({package for tools in needs for tool, package in tools.items() if not shutil.which(tool)})
    if missing:
        raise Failure(f"some tools are missing. Run `Scripts/setup {' '.join(missing)}`.")


def run_comparison(settings: Settings, arguments: argparse.Namespace) -> Iterator[Result]:
    groups = [group for group in arguments.groups if group in jobs.GROUPS]
    if not groups:
        return
    for place in [disks.confirmed(arguments.device)] if arguments.device else arguments.disks:
        name = place if isinstance(place, str) else place.name
        if name in disks.PACES:
            show_progress("")
            print(f"`{name}` is simulated: {disks.PACES[name]}.", flush=True)
        sizes = jobs.SIZES.get(name, jobs.SIZES["stick"])
        with lineup.entrants(settings, place, arguments.rivals) as entrants:
            comparison = Comparison(settings, entrants)
            for group in groups:
                show_progress(f"{name}: {group}")
                yield from comparison.run(group, jobs.GROUPS[group](settings, sizes))


def show(table: Table, arguments: argparse.Namespace) -> None:
    show_progress("")
    print(f"\n{table.render(arguments.markdown)}", flush=True)


def run_solos(settings: Settings, arguments: argparse.Namespace) -> bool:
    """Returns whether all went well."""
    is_sound = True
    for group in arguments.groups:
        if group in SOLOS:
            table = survey(settings, group, SOLOS[group])
            show(table, arguments)
            is_sound &= not table.notes
    return is_sound


def benchmark(arguments: argparse.Namespace) -> int:
    require_tools(arguments)
    if arguments.charts:
        arguments.charts.mkdir(parents=True, exist_ok=True)
    print(f"Linux {platform.release()}, {os.cpu_count()} processors; runs of each job: {arguments.runs}.")
    # The ordinary user must be able to read the sources.
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="swiftfat-bench-", dir="/dev/shm") as scratch:
        binaries = arguments.binaries.resolve()
        settings = Settings(binaries, Path(scratch), arguments.kinds, arguments.runs, arguments.limit, arguments.scale)
        results = list(run_comparison(settings, arguments))
        if results:
            show(summary.summarize(results, settings.kinds), arguments)
        if arguments.charts:
            print("", *(f"Wrote {path}" for path in charts.write_charts(results, arguments.charts)), sep="\n")
        is_sound = run_solos(settings, arguments)
    failures = [result.failure for result in results if result.driver in (US, IMAGE) and result.failure]
    return 0 if is_sound and all(isinstance(failure, TooSlow) for failure in failures) else 1


def main() -> int:
    # Either signal unwinds, which takes away the mounts and the loop devices.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return benchmark(parse_arguments())
    except (Failure, OSError) as failure:
        print(f"bench: {failure}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
