"""What each further file costs in instructions, allocations and FUSE requests, which hardly vary with the load."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from . import disks, workloads
from .drivers import Work, mounted
from .probes import Finding, Probe
from .system import GIB, KIB, Failure, Settings, run, temporary_folder
from .tools import Image, Swiftfat

ALLOCATORS = "malloc", "calloc", "realloc", "posix_memalign", "aligned_alloc"
# Keeps callgrind's profiles in the folder that this variable names, one for each job, for a closer look.
KEEPING = "SWIFTFAT_PROFILES"

# Gives the settings under which swiftfat is counted. Whatever runs with the ordinary ones is not.
Job = Callable[[Settings, int], object]


@dataclass(frozen=True)
class Counts:
    instructions: int
    allocations: int
    requests: int


def parse(profile: str) -> Counts:
    total = re.search(r"^totals: (\d+)", profile, re.MULTILINE)
    calls = re.findall(r"^cfn=(\w+)\S*\ncalls=(\d+)", profile, re.MULTILINE)
    return Counts(
        int(total[1]) if total else 0,
        sum(int(count) for name, count in calls if name in ALLOCATORS),
        sum(int(count) for name, count in calls if name == "fuse_session_process_buf"),
    )


def profile(settings: Settings, job: Job, count: int) -> str:
    """Of the process that has done the work. It may have become `nobody`, who must be able to write that."""
    with tempfile.TemporaryDirectory(dir=settings.scratch.parent) as name:
        folder = Path(name)
        folder.chmod(0o777)
        # Some releases of valgrind give up on Swift's debugging information.
        run("objcopy", "--strip-debug", settings.swiftfat, folder / "program")
        options = f"--tool=callgrind --log-file=/dev/null --compress-strings=no --callgrind-out-file={folder}/out.%p"
        script = f'install -m 666 /dev/null {folder}/out.$$; exec valgrind {options} {folder}/program "$@"'
        (folder / "swiftfat").write_text(f"#!/bin/sh\n{script}\n")
        (folder / "swiftfat").chmod(0o755)
        job(replace(settings, binaries=folder), count)
        return max((path.read_text() for path in folder.glob("out.*")), key=lambda text: astuple(parse(text))[::-1])


def further_file(settings: Settings, kind: str, name: str, job: Job) -> Finding:
    few, many = settings.scaled(500), settings.scaled(2500)
    profiles = [profile(settings, job, count) for count in (few, many)]
    if KEEPING in os.environ:
        Path(os.environ[KEEPING], f"{name}, {kind}").write_text(profiles[1])
    less, more = (astuple(parse(text)) for text in profiles)
    if not all((less[0], more[0])):
        raise Failure("callgrind has left no profile")
    instructions, allocations, requests = ((high - low) / (many - few) for low, high in zip(less, more))
    text = f"{round(instructions, -2):,.0f}; {allocations:.1f} allocations"
    return name, text + (f"; {requests:.1f} requests" if more[2] else "")


def mount_jobs(settings: Settings, kind: str, disk: disks.Disk, place: str) -> Iterator[Finding]:
    def job(work: Callable[[int], Work], starts_full: bool) -> Job:
        def perform(counted: Settings, count: int) -> None:
            disk.format(kind, 4 * KIB)
            if starts_full:
                run(settings.swiftfat, "put", disk.path, workloads.albums(settings, 1, count), "/")
            with mounted(counted, disk.path) as mount:
                work(count)(mount.folder / "albums")

        return perform

    jobs = {
        "create": job(lambda count: lambda folder: workloads.fill_folder(folder, count), False),
        "write 6 kB": job(lambda count: lambda folder: workloads.fill_folder(folder, count, b"x" * 6000), False),
        "list": job(lambda count: lambda folder: workloads.list_tree(folder, count), True),
        "delete": job(lambda count: lambda folder: run("rm", "-r", folder), True),
    }
    for name, perform in jobs.items():
        if name != "list" or disk.path.is_block_device():
            yield further_file(settings, kind, f"{name}, on {place}", perform)


def on_a_device(settings: Settings, kind: str) -> Iterator[Finding]:
    with disks.memory(settings) as disk:
        yield from mount_jobs(settings, kind, disk, "a mount")


def on_an_image(settings: Settings, kind: str) -> Iterator[Finding]:
    with disks.sparse_image(settings, GIB) as path:
        yield from mount_jobs(settings, kind, disks.Disk("image", path), "a mounted image")


def with_no_mount(settings: Settings, kind: str) -> Iterator[Finding]:
    plain = Swiftfat(settings)

    @contextmanager
    def image(holding: int) -> Iterator[Image]:
        with disks.sparse_image(settings, 0) as path:
            made = Image(path, kind, GIB, 4 * KIB)
            plain.format(made)
            if holding:
                plain.put(made, workloads.albums(settings, 1, holding))
            yield made

    def ls(counted: Settings, count: int) -> None:
        with image(count) as volume:
            run(counted.swiftfat, "ls", "-R", volume.path)

    def put(counted: Settings, count: int) -> None:
        with image(0) as volume:
            Swiftfat(counted).put(volume, workloads.albums(settings, 1, count))

    def get(counted: Settings, count: int) -> None:
        with image(count) as volume, temporary_folder(settings) as folder:
            Swiftfat(counted).get(volume, "albums", folder)

    for name, job in ("ls -R", ls), ("put", put), ("get", get):
        yield further_file(settings, kind, name, job)


PROBES: list[Probe] = [on_a_device, on_an_image, with_no_mount]
