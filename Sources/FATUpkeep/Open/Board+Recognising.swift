import FATDisk
import FATEngine
import FATFormat
import FATSupport

extension Board {
    /// A board's own files come first in its root, so a stick's large root need not be read.
    private static let searchedSlots = 512
    /// The vendor and the model that each firmware gives to a SCSI inquiry. Case counts: the first mbed boards, which
    /// keep a real volume, must not pass for their successors.
    private static let identities: [String: Board] = [
        "MBED VFS": .daplink,
        "MBED DAPLINK VFS": .daplink,  // Early releases, such as the micro:bit's 0234.
        "MBED microcontroller": .daplink,  // Its forerunner CMSIS-DAP, and ST-LINK.
        "MBED microntroller": .daplink,  // Some builds of CMSIS-DAP.
        "RPI RP2": .uf2,
        "RPI RP2350": .uf2,
        "Adafruit UF2 Bootloader": .uf2,
        "Adafruit nRF UF2": .uf2,
    ]
    /// An inquiry has room for this much of vendor and model.
    private static let identityLength = 24

    /// The board that `options` ask for, or that gives itself away.
    init?(of structures: Structures, options: VolumeOptions) {
        switch options.board {
        case .always(let board): self = board
        case .never: return nil
        case .recognised(let identity):
            // An image of a board's volume is no board.
            guard !options.isImage,
                let board = Self.identities[identity] ?? Self.recognised(in: structures, on: identity)
            else { return nil }
            self = board
        }
    }

    /// A stick would lose files if it were taken for a board that takes firmware, and it may hold a copy of any file.
    /// But the SAMD boot loaders and their kin have no identity in common: each reports its board's name. So their
    /// file counts if it names the very device that it lies on.
    private static func recognised(in structures: Structures, on identity: String) -> Self? {
        let files = (try? files(in: structures)) ?? [:]
        if files[FileName("boot_out.txt")] != nil { return .circuitpython }
        guard !identity.isEmpty, structures.layout.rootRegion != nil,
            let cluster = files[FileName("INFO_UF2.TXT")].flatMap(structures.layout.cluster(numbered:)),
            let text = try? structures.cache.device.bytes(
                in: Range(start: structures.layout.offset(of: cluster), count: 512))
        else { return nil }
        let heading = "Model: "
        let lines = String(decoding: text.prefix { $0 != 0 }, as: UTF8.self).split(whereSeparator: \.isNewline)
        let model = lines.first { $0.hasPrefix(heading) }?.dropFirst(heading.count).prefix(identityLength)
        // The name runs on from the vendor's field into the model's, so spaces prove nothing.
        return model?.filter { $0 != " " } == identity.filter { $0 != " " } ? .uf2 : nil
    }

    /// The first cluster of each, by its name as that is stored, whatever `shortname=` makes of it.
    private static func files(in structures: Structures) throws(Halt) -> [FileName: UInt32] {
        let (root, plain) = (try structures.rootSlots(), structures.layout.format.recordFormat())
        var files: [FileName: UInt32] = [:]
        try root.forEachItem(while: (0..<searchedSlots).contains) { _, item in
            guard case .record(let shown) = item, case .record(let record) = plain.item(shown.bytes) else { return }
            if !record.metadata.isFolder { files[record.name] = record.metadata.firstCluster }
        }
        return files
    }

    /// What the log says when it is mounted.
    var greeting: String {
        "This is treated as a \(title) board: "
            + (takesFirmware ? "files are sent as they are closed." : "nothing is written late.")
            + " For an ordinary stick, give -o board=none, or --board none."
    }
}
