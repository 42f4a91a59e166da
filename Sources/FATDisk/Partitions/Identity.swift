import FATSupport

/// The numbers that tell a new volume and its table from all others.
package struct Identity {
    private let request: [String]

    /// The same for the same `request`, on any machine. Swift's own `Hasher` differs from one process to the next.
    package init(derivedFrom request: [String]) { self.request = request }

    /// Never zero, which means "none" to blkid.
    package func number(for purpose: String) -> UInt32 { max(UInt32(truncatingIfNeeded: bits(for: purpose)), 1) }

    func guid(for purpose: String) -> GUID { GUID(randomBits: bits(for: purpose)) }

    private func bits(for purpose: String) -> UInt128 {
        MD5.of(Array(([purpose] + request).joined(separator: "\0").utf8))[at: 0, as: UInt128.self]
    }
}
