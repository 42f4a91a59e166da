/// What a table says that a partition is for.
package enum PartitionType: Hashable, Sendable, CustomStringConvertible {
    case mbr(UInt8)
    case gpt(GUID)

    /// As sfdisk takes it.
    package var description: String {
        switch self {
        case .mbr(let code): "0x" + String(hex: code, digits: 2)
        case .gpt(let guid): guid.description
        }
    }
}
