import FATDisk
import FATEngine
import FATFormat
import FATSupport

extension Structures {
    private static let bootSector = 0..<Layout.atomicSize

    func outline() throws(Halt) -> Outline { Outline(layout, bootSector: try cache.bytes(in: Self.bootSector)) }

    /// The layout that the volume would have with another outline.
    func layout(as outline: Outline) throws(Halt) -> Layout {
        var record = try halting(try cache.device.bootRecord())
        guard let sector = outline.bootSector(replacing: Array(record[Self.bootSector])) else {
            throw Halt(
                kind: .unsupported,
                "the boot sector cannot be changed in one write, as it has no padding or no geometry",
                remedy: "Copy the files to a new volume.")
        }
        record.put(sector, at: 0)
        return try halting(try Layout(bootRecord: record, deviceSize: 0))
    }

    /// Sector 0 is the switch. Meanwhile there is no backup, since one that disagreed might be believed.
    func plan(switchTo outline: Outline, in edits: PhasedEdits) throws(Halt) {
        _ = try layout(as: outline)
        if let backup = layout.backupPlace {
            edits.add(in: .prepare) { () throws(Halt) in try self.cache.writeZeros(backup.prefix(Layout.atomicSize)) }
        }
        edits.add(in: .publish) { () throws(Halt) in
            try self.cache.edit(Self.bootSector) { $0 = outline.bootSector(replacing: $0) ?? $0 }
        }
        edits.add(in: .withdraw, header.renewBackup)
    }

    /// The volume as its boot sector now describes it, on this device or on one with the same bytes.
    func reloaded(on device: (any BlockDevice)? = nil) throws(Halt) -> Structures {
        let device = device ?? cache.device
        let layout = try halting(try Layout(bootRecord: device.bootRecord(), deviceSize: device.size))
        return Structures(device: device, layout: layout, cacheSize: Reshaper.cacheSize, codePage: codePage)
    }
}
