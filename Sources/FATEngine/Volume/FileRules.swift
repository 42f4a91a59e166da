import FATFormat
import FATSupport

/// What a volume will accept, for those who want to know before they write.
package struct FileRules: Sendable {
    /// What holds for all four formats, as they are usually made.
    package static let common = Self(upcase: .standard, largestFile: .max)

    let upcase: UpcaseTable
    package let largestFile: Int
    package var mapping = NameMapping.plain
    package var hasShortNames = true

    /// Two names stand for one file if their keys are equal.
    package func key(of name: FileName) -> FileName { upcase.folded(mapping.stored(name)) }

    /// The same as a hash, for this process.
    package func hash(of name: FileName) -> Int { upcase.key(of: mapping.stored(name)) }

    /// Throws if no new file can have this name.
    package func validate(_ name: FileName) throws(VolumeError) { _ = try mapping.validated(name) }
}

extension VolumeError {
    package static let tooLargeForFAT = Self(
        kind: .tooLarge, "a file on FAT must be smaller than 4 GiB", remedy: "exFAT has no such limit.")
}
