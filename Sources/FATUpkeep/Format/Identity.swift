import FATDisk
import FATSupport

/// The numbers that tell a new volume and its table from all others.
struct Identity {
    let serial: UInt32
    let names: PartitionTable.Names

    /// The same for the same `request`, on any machine. Swift's own `Hasher` differs from one process to the next.
    init(derivedFrom request: [String]) {
        func bits(for purpose: String) -> UInt128 {
            MD5.of(Array(([purpose] + request).joined(separator: "\0").utf8))[at: 0, as: UInt128.self]
        }
        // Zero means "none" to blkid.
        func number(for purpose: String) -> UInt32 { max(UInt32(truncatingIfNeeded: bits(for: purpose)), 1) }
        serial = number(for: "serial")
        names = .init(
            diskID: number(for: "MBR"), disk: GUID(randomBits: bits(for: "GPT")),
            partition: GUID(randomBits: bits(for: "partition")))
    }
}
