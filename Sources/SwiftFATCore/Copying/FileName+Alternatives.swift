import FATFormat
import Glibc

// What a copy is called when it cannot have its own name.
extension FileName {
    /// Itself for 1, and then such as `photo (2).jpg`, which programs still open.
    func numbered(_ number: Int) -> FileName { fittingHost(infix: number > 1 ? " (\(number))" : "") }

    /// Such as `photo.jpg.partial` for 1, and then `photo.jpg.partial-2`, which no program takes for the photo.
    func marked(_ mark: String, _ number: Int) -> FileName {
        fittingHost(suffix: ".\(mark)\(number > 1 ? "-\(number)" : "")")
    }

    /// Linux counts a name's length in bytes, and FAT in units. One that is too long loses the end of its stem.
    func fittingHost(infix: String = "", suffix: String = "") -> FileName {
        guard !infix.isEmpty || !suffix.isEmpty || 3 * units.count > NAME_MAX else { return self }
        let dot = units.suffix(12).lastIndex(of: Self.dot) ?? units.endIndex
        let (stem, ending) = (
            FileName(units: Array(units[..<dot])).utf8,
            infix.utf8 + FileName(units: Array(units[dot...])).utf8 + suffix.utf8
        )
        var end = min(stem.count, Int(NAME_MAX) - ending.count)
        while end < stem.count, UTF8.isContinuation(stem[end]) { end -= 1 }
        return (try? (Array(stem[..<end]) + ending).withUnsafeBufferPointer(FileName.init(utf8:))) ?? self
    }
}
