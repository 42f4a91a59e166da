import FATSupport

/// Recognises what other software keeps on a device, so that a refusal can say what is there.
package enum ForeignContent {
    private struct Signature {
        let name: String
        let offset: Int
        let magic: [UInt8]

        init(_ name: String, at offset: Int, _ magic: some Sequence<UInt8>) {
            (self.name, self.offset, self.magic) = (name, offset, Array(magic))
        }
    }

    /// The shortest signatures come last, since they can match by chance.
    private static let signatures = [
        Signature("a BitLocker volume", at: 3, "-FVE-FS-".utf8),
        // BitLocker To Go poses as FAT32, and gives itself away by this GUID.
        Signature("a BitLocker volume", at: 424, [0x3B, 0xD6, 0x67, 0x49, 0x29, 0x2E, 0xD8, 0x4A, 0x83, 0x99]),
        Signature("an NTFS volume", at: 3, "NTFS    ".utf8),
        Signature("a ReFS volume", at: 3, "ReFS\0\0\0\0".utf8),
        Signature("a LUKS encrypted volume", at: 0, "LUKS".utf8 + [0xBA, 0xBE]),
        Signature("an XFS volume", at: 0, "XFSB".utf8),
        Signature("a SquashFS volume", at: 0, "hsqs".utf8),
        Signature("an APFS volume", at: 32, "NXSB".utf8),
        Signature("a QCOW virtual disk", at: 0, "QFI".utf8 + [0xFB]),
        Signature("a VHDX virtual disk", at: 0, "vhdxfile".utf8),
        Signature("a VMDK virtual disk", at: 0, "KDMV".utf8),
        Signature("a zip archive", at: 0, "PK".utf8 + [3, 4]),
        Signature("xz-compressed data", at: 0, [0xFD] + "7zXZ\0".utf8),
        Signature("zstd-compressed data", at: 0, [0x28, 0xB5, 0x2F, 0xFD]),
        Signature("gzip-compressed data", at: 0, [0x1F, 0x8B, 0x08]),
        Signature("an LVM physical volume", at: 536, "LVM2 001".utf8),
        Signature("a RAID member", at: 0, [0xFC, 0x4E, 0x2B, 0xA9]),
        Signature("a RAID member", at: 4096, [0xFC, 0x4E, 0x2B, 0xA9]),
        Signature("swap space", at: 4086, "SWAPSPACE2".utf8),
        Signature("a btrfs volume", at: 65_600, "_BHRfS_M".utf8),
        Signature("an ISO 9660 volume", at: 32_769, "CD001".utf8),
        Signature("a UDF volume", at: 32_769, "BEA01".utf8),
        Signature("an F2FS volume", at: 1024, [0x10, 0x20, 0xF5, 0xF2]),
        Signature("an EROFS volume", at: 1024, [0xE2, 0xE1, 0xF5, 0xE0]),
        Signature("an HFS+ volume", at: 1024, "H+".utf8 + [0, 4]),
        Signature("an HFS+ volume", at: 1024, "HX".utf8 + [0, 5]),
    ]

    /// How far into a device the signatures lie.
    package static let reach = 68 * kibibyte

    /// A phrase such as "an NTFS volume", as far as these first bytes of a device can tell.
    package static func name(startingWith head: [UInt8]) -> String? {
        signatures.first { head.dropFirst($0.offset).starts(with: $0.magic) }?.name ?? extName(head)
    }

    /// How to get at the image that is within something of this name, if it may hold one.
    package static func remedy(for name: String) -> String? {
        if name.hasSuffix("virtual disk") { return "Make a plain image of it with `qemu-img convert -O raw`." }
        let tools = ["a zip": "unzip", "xz-": "xz -dk", "zstd-": "zstd -d", "gzip-": "gzip -dk"]
        return tools.first { name.hasPrefix($0.key) }.map { "Unpack it first, with `\($0.value)`." }
    }

    /// The three generations share a signature, and differ in their features.
    private static func extName(_ head: [UInt8]) -> String? {
        guard head.count >= 2048, head[at: 1080, as: UInt16.self] == 0xEF53 else { return nil }
        let hasJournal = head[at: 1116, as: UInt32.self] & 0x04 != 0
        let isBeyondExt3 = head[at: 1120, as: UInt32.self] & ~0x1F != 0 || head[at: 1124, as: UInt32.self] & ~0x07 != 0
        return "an ext\(isBeyondExt3 ? 4 : hasJournal ? 3 : 2) volume"
    }
}
