"""Just enough of FAT32 and exFAT to fragment a fresh volume, and to see where files went."""

import struct
from collections.abc import Iterator
from typing import BinaryIO


class Layout:
    def __init__(self, device: BinaryIO) -> None:
        self.device = device
        boot = self.read(0, 512)
        self.is_exfat = boot[3:8] == b"EXFAT"
        if self.is_exfat:
            table, table_size, heap, count, root = struct.unpack_from("<5I", boot, 80)
            sector, per_cluster, tables = 1 << boot[108], 1 << boot[109], 1
        else:
            sector, per_cluster, table, tables, small_total = struct.unpack_from("<HBHB2xH", boot, 11)
            total, table_size, root, info = struct.unpack_from("<II4xIH", boot, 32)
            heap = table + tables * table_size
            count = ((small_total or total) - heap) // per_cluster
            self.free_count_offset: int = info * sector + 488
        self.table_offsets: list[int] = [(table + index * table_size) * sector for index in range(tables)]
        self.heap_offset: int = heap * sector
        self.cluster_size: int = per_cluster * sector
        self.cluster_count: int = count
        self.root: int = root

    @property
    def ledger_size(self) -> int:
        """The bytes that say which clusters are free: the bitmap, or one FAT."""
        return self.cluster_count // 8 if self.is_exfat else self.cluster_count * 4

    @property
    def ledger_offset(self) -> int:
        if not self.is_exfat:
            return self.table_offsets[0]
        entry = next(entry for entry in self.root_entries() if entry[0] == 0x81)
        return self.offset_of(struct.unpack_from("<I", entry, 20)[0])

    def scatter(self) -> None:
        """Takes every other cluster out of use, so that no two free ones are neighbours."""
        start, ledger = self.ledger_offset, self.read(self.ledger_offset, self.ledger_size)
        if self.is_exfat:
            self.write(start, bytes(byte | 0x55 for byte in ledger))
            return
        entries = list(struct.unpack(f"<{self.cluster_count}I", ledger))
        entries[::2] = [entry or 0x0FFF_FFF7 for entry in entries[::2]]
        for offset in self.table_offsets:
            self.write(offset, struct.pack(f"<{self.cluster_count}I", *entries))
        self.write(self.free_count_offset, b"\xff" * 4)

    def runs_of_files(self) -> list[int]:
        """For each file at the start of the root folder, in how many pieces it lies."""
        table = self.read(self.table_offsets[0], (self.cluster_count + 2) * 4)

        def runs(cluster: int, size: int) -> int:
            count = 1
            for _ in range((size - 1) // self.cluster_size):
                following = struct.unpack_from("<I", table, cluster * 4)[0]
                count += following != cluster + 1
                cluster = following
            return count

        found = []
        for entry in self.root_entries():
            if self.is_exfat and entry[0] == 0xC0:
                is_contiguous = entry[1] & 2
                found.append(1 if is_contiguous else runs(*struct.unpack_from("<IQ", entry, 20)))
            elif not self.is_exfat and entry[0] not in (0, 0xE5) and not entry[11] & 0x18:
                high, low, size = struct.unpack_from("<H4xHI", entry, 20)
                found.append(runs(high << 16 | low, size))
        return found

    def root_entries(self) -> Iterator[bytes]:
        cluster = self.read(self.offset_of(self.root), self.cluster_size)
        return (cluster[start : start + 32] for start in range(0, len(cluster), 32))

    def offset_of(self, cluster: int) -> int:
        return self.heap_offset + (cluster - 2) * self.cluster_size

    def read(self, offset: int, count: int) -> bytes:
        self.device.seek(offset)
        return self.device.read(count)

    def write(self, offset: int, data: bytes) -> None:
        self.device.seek(offset)
        self.device.write(data)
