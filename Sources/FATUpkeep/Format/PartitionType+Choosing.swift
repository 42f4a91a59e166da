import FATDisk
import FATFormat
import FATSupport

extension PartitionType {
    private static let basicData = Self.gpt(GUID(0xEBD0A0A2_B9E5_4433_87C0_68B6B72699C7))
    private static let efiSystem = Self.gpt(GUID(0xC12A7328_F81F_11D2_BA4B_00A0C93EC93B))
    private static let efiSystemInMBR = Self.mbr(0xEF)
    /// These name a purpose and no format: XBOOTLDR, Windows's recovery partition, and makers' service partitions.
    private static let purposes: Set<Self> = [
        .gpt(GUID(0xBC13C2FF_59E6_4262_A352_B275FD6F7172)), .mbr(0xEA),
        .gpt(GUID(0xDE94BBA4_06D1_4D40_A16A_BFD50179D6AC)), .mbr(0x27), .mbr(0x12), .mbr(0xDE),
    ]
    private static let codes: [VolumeFormat: [UInt8]] = [
        .fat12: [0x01], .fat16: [0x04, 0x06, 0x0E], .fat32: [0x0B, 0x0C], .exfat: [0x07],
    ]
    /// Added to one of `codes`, it hides the partition from Windows.
    private static let hidden: UInt8 = 0x10

    /// The type for a volume that lies in `range` of its disk.
    init(for layout: Layout, at range: Range<Int>, in scheme: PartitionTable.Scheme, isForEFI: Bool) {
        guard scheme == .mbr, !isForEFI else {
            self = scheme == .mbr ? Self.efiSystemInMBR : isForEFI ? Self.efiSystem : Self.basicData
            return
        }
        let needsLBA = range.upperBound / layout.sectorSize > Firmware.addressableSectors
        self =
            switch layout.format {
            case .fat12: .mbr(0x01)
            case .fat16: .mbr(needsLBA ? 0x0E : range.count < 32 * mebibyte ? 0x04 : 0x06)
            case .fat32: .mbr(0x0C)
            case .exfat: .mbr(0x07)
            }
    }

    /// Whether it names FAT32 and nothing else.
    package var isFAT32: Bool { [0x0B, 0x0C, 0x1B, 0x1C].map(Self.mbr).contains(self) }

    /// Whether firmware takes such a partition for FAT12, FAT16 or FAT32.
    package var promisesFAT: Bool { !suits(.exfat) && [.fat12, .fat16, .fat32].contains(where: suits) }

    private var isEFISystem: Bool { self == Self.efiSystem || self == Self.efiSystemInMBR }

    private func suits(_ format: VolumeFormat) -> Bool {
        if isEFISystem { return format != .exfat }
        if case .mbr(let code) = self, Self.codes[format, default: []].contains(code & ~Self.hidden) { return true }
        return self == Self.basicData || Self.purposes.contains(self)
    }

    /// Nil if a partition of this type may hold the volume.
    package func corrected(for layout: Layout, at range: Range<Int>, isForEFI: Bool) -> Self? {
        guard isForEFI ? !isEFISystem : !suits(layout.format) else { return nil }
        guard case .mbr(let old) = self else { return Self(for: layout, at: range, in: .gpt, isForEFI: isForEFI) }
        let usual = Self(for: layout, at: range, in: .mbr, isForEFI: isForEFI)
        let wasHidden = Self.codes.values.joined().contains(old ^ Self.hidden)
        if wasHidden, !isForEFI, case .mbr(let code) = usual { return .mbr(code | Self.hidden) }
        return usual
    }
}
