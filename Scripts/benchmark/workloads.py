"""The files that jobs copy, and the things that they do on a mount.

Each source is made once, and is alone in its folder, which `format --from` can therefore take.
"""

import os
import random
from pathlib import Path

from .system import KIB, MIB, Failure, Settings, run


def large_file(settings: Settings, size: int) -> Path:
    """A file of noise, of a whole number of MiB."""
    path = settings.scratch / f"large-{size}" / "large"
    if not path.exists():
        path.parent.mkdir()
        # Each MiB is another window on the same noise, which is far quicker than making more.
        noise = memoryview(random.Random(1).randbytes(2 * MIB))
        with path.open("wb") as file:
            for index in range(size // MIB):
                file.write(noise[index % MIB :][:MIB])
    return path


def tree(settings: Settings, count: int) -> Path:
    """Files like a project's: twenty to a folder, with a median of 4 KiB and a few that are far larger."""
    root = settings.scratch / f"tree-{count}" / "tree"
    if not root.exists():
        noise = random.Random(2)
        for number in range(count):
            folder = root / f"part {number // 200}" / f"module {number // 20}"
            folder.mkdir(parents=True, exist_ok=True)
            size = min(int(4 * KIB * noise.lognormvariate(0, 1.3)), MIB)
            (folder / f"source file {number}.txt").write_bytes(noise.randbytes(size))
    return root


def albums(settings: Settings, folders: int, files_in_each: int) -> Path:
    root = settings.scratch / f"albums-{folders}-{files_in_each}" / "albums"
    if not root.exists():
        root.mkdir(parents=True)
        for number in range(folders):
            fill_folder(root / f"album {number}", files_in_each)
    return root


def discard(source: Path) -> None:
    """Gives back the memory of a large source."""
    run("rm", "-r", source.parent)


def read_file(path: Path) -> None:
    buffer = bytearray(MIB)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def read_tree(root: Path) -> None:
    run("find", root, "-type", "f", "-exec", "sh", "-c", 'cat "$@" >/dev/null', "sh", "{}", "+")


def list_tree(root: Path, count: int) -> None:
    """Looks at the size of every file, as `ls -lR` does."""
    require_count(len(run("find", root, "-type", "f", "-printf", "%s\n").split()), count)


def fill_folder(folder: Path, count: int, content: bytes = b"") -> None:
    """Makes files whose long names all start alike, as a camera's do."""
    folder.mkdir()
    for number in range(count):
        file = os.open(f"{folder}/Holiday photo {number:07}.jpg", os.O_WRONLY | os.O_CREAT | os.O_EXCL)
        if content:
            os.write(file, content)
        os.close(file)


def require_count(found: int, expected: int) -> None:
    if found != expected:
        raise Failure(f"found {found} files of {expected}")
