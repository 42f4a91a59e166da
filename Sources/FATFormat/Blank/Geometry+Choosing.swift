import FATSupport

extension Geometry {
    /// Fills in what the user left open: the type that the SD standard gives a card of this size, and the cluster size
    /// that Windows would pick. If that does not fit, the nearest one that does.
    package init(choosing format: VolumeFormat?, clusterSize: Int?, in space: Space) throws(VolumeError) {
        let formats = format.map { [$0] } ?? space.formatsByPreference
        let candidates = formats.flatMap { format in
            space.clusterSizesByPreference(for: format)
                .filter { clusterSize == nil ? format == .exfat || $0 <= 64 * kibibyte : $0 == clusterSize }
                .map { (format: format, clusterSize: $0) }
        }
        guard !candidates.isEmpty else {
            let largest = formats.flatMap(space.clusterSizesByPreference).max() ?? 0
            throw VolumeError(
                kind: .invalidArgument,
                "\(format?.title ?? "a volume") cannot have clusters of \(String(byteCount: clusterSize ?? 0))",
                remedy:
                    "Give a power of two from \(String(byteCount: space.sectorSize)) to \(String(byteCount: largest)).")
        }
        var isTooSmall = true
        for candidate in candidates {
            do {
                self = try Self(candidate.format, clusterSize: candidate.clusterSize, in: space)
                return
            } catch {
                if error == .tooLarge { isTooSmall = false }
            }
        }
        let clusters = clusterSize.map { " with clusters of \(String(byteCount: $0))" } ?? ""
        throw VolumeError(
            kind: .invalidArgument,
            "\(String(byteCount: space.size)) is too \(isTooSmall ? "small" : "large") for \(format?.title ?? "a volume")\(clusters)",
            remedy: clusterSize != nil
                ? "Choose a \(isTooSmall ? "smaller" : "larger") cluster size, or leave it out."
                : format != nil ? "Choose another type, or leave it out." : nil)
    }
}

extension Geometry.Space {
    fileprivate var formatsByPreference: [VolumeFormat] {
        switch size {
        case ..<(16 * mebibyte): [.fat12, .fat16, .exfat]
        case ...(2 * gibibyte): [.fat16, .fat32, .fat12, .exfat]
        case ...(32 * gibibyte): [.fat32, .exfat]
        default: [.exfat]
        }
    }

    /// Every legal size: the usual one, then larger ones, then smaller ones.
    fileprivate func clusterSizesByPreference(for format: VolumeFormat) -> [Int] {
        let largest = format == .exfat ? 32 * mebibyte : 128 * sectorSize
        let legal = sequence(first: sectorSize) { $0 < largest ? $0 * 2 : nil }
        let usual = usualClusterSize(for: format)
        return legal.filter { $0 >= usual } + legal.filter { $0 < usual }.reversed()
    }

    private func usualClusterSize(for format: VolumeFormat) -> Int {
        switch (format, size) {
        case (.fat12, _): floppy?.clusterSize ?? sectorSize
        case (.fat16, _): sectorSize
        case (.fat32, ...(8 * gibibyte)): 4 * kibibyte
        case (.fat32, ...(16 * gibibyte)): 8 * kibibyte
        case (.fat32, ...(32 * gibibyte)): 16 * kibibyte
        case (.fat32, _): 32 * kibibyte
        case (.exfat, ...(256 * mebibyte)): 4 * kibibyte
        case (.exfat, ...(32 * gibibyte)): 32 * kibibyte
        case (.exfat, _): 128 * kibibyte
        }
    }
}
