"""The programs that build and read an image with no mount: ours, and mkfs.vfat with mtools."""

import time
from dataclasses import dataclass
from pathlib import Path

from .probes import duration, patience
from .system import KIB, MIB, Settings, run


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_memory: int = 0
    output: str = ""

    def __str__(self) -> str:
        return f"{duration(self.seconds)}, {self.peak_memory / MIB:.0f} MiB"


@dataclass(frozen=True)
class Image:
    path: Path
    kind: str
    size: int
    cluster_size: int

    def erase(self) -> None:
        self.path.write_bytes(b"")


@dataclass(frozen=True)
class Swiftfat:
    settings: Settings

    def perform(self, *words: object) -> Cost:
        # A child's ru_maxrss starts at its parent's. So GNU time, which is tiny, is the parent that calls wait4.
        report = self.settings.scratch / "peak"
        start = time.perf_counter()
        output = run("time", "-f", "%M", "-o", report, self.settings.swiftfat, *words, limit=patience(self.settings))
        return Cost(time.perf_counter() - start, int(report.read_text()) * KIB, output)

    def format(self, image: Image, *options: object) -> Cost:
        shape = "--type", image.kind, "--size", image.size, "--cluster-size", image.cluster_size
        return self.perform("format", image.path, *shape, *options)

    def build(self, image: Image, source: Path) -> Cost:
        """The source must be alone in its folder."""
        return self.format(image, "--from", source.parent)

    def put(self, image: Image, source: Path) -> Cost:
        return self.perform("put", image.path, source, "/")

    def get(self, image: Image, name: str, folder: Path) -> Cost:
        return self.perform("get", image.path, name, folder)

    def list(self, image: Image) -> Cost:
        return self.perform("ls", "-R", image.path)


@dataclass(frozen=True)
class Mtools:
    """mcopy gets -m, since we keep times too."""

    settings: Settings

    def perform(self, *words: object) -> Cost:
        start = time.perf_counter()
        output = run(*words, limit=patience(self.settings))
        return Cost(time.perf_counter() - start, output=output)

    def build(self, image: Image, source: Path) -> Cost:
        with image.path.open("r+b") as file:
            file.truncate(image.size)
        blank = self.perform("mkfs.vfat", "-F", 32, "-s", image.cluster_size // 512, image.path)
        return Cost(blank.seconds + self.put(image, source).seconds)

    def put(self, image: Image, source: Path) -> Cost:
        return self.perform("mcopy", "-s", "-m", "-i", image.path, source, "::")

    def get(self, image: Image, name: str, folder: Path) -> Cost:
        return self.perform("mcopy", "-s", "-m", "-i", image.path, f"::{name}", folder)

    def list(self, image: Image) -> Cost:
        return self.perform("mdir", "-/", "-b", "-i", image.path, "::")


Tool = Swiftfat | Mtools
