import FATEngine
import FATSupport
import SwiftFATCore

extension Option {
    static let codePage = Self(
        name: "codepage", value: ("N", .number), help: "The character set of FAT labels and short names (default: 437)")
}

extension Invocation {
    /// Opens the volume that SOURCE, `--partition` and `--codepage` describe.
    func openVolume(_ access: Source.Access) throws(VolumeError) -> (source: Source, volume: LiveVolume) {
        var options = VolumeOptions()
        if let number = number(of: .codePage) { options.codePage = try CodePage(number) }
        options.isReadOnly = access != .write
        options.mendsView = access != .inspect
        options.log = Terminal.report
        let source = try Source.fileOrLink(self[.source], partition: number(of: .partition), access: access)
        do {
            return (source, try LiveVolume(device: source.device, options: options))
        } catch {
            throw error.about(self[.source].printable)
        }
    }
}
