import FATEngine
import FATLink
import FATSupport
import Glibc
import SwiftFATCore

// The engine knows nothing of accessories, so this is where `link:PATH` joins the other kinds of SOURCE.
extension Source {
    static func fileOrLink(_ source: String, partition: Int?, access: Access) throws(VolumeError) -> Source {
        guard let path = LinkPort.path(in: source) else {
            return try Source(path: source, partition: partition, access: access)
        }
        do throws(VolumeError) {
            let isMount = if case .mount = access { true } else { false }
            let port = try LinkPort(path: path, isForMount: isMount)
            try port.claim.acquire()
            let device = try port.connect(isReadOnly: access != .write && access != .mount(readOnly: false))
            guard access != .write || !device.isReadOnly else { throw VolumeError(EROFS, "it is write-protected") }
            return try Source(on: device, name: port.name, partition: partition, access: access, claim: port.claim)
        } catch {
            throw error.about(source.printable)
        }
    }

    /// A link as the mount table spells it. Anything else stays as it is.
    static func standardName(of source: String) -> String {
        LinkPort.path(in: source).flatMap(SystemFiles.realPath).map { LinkPort.prefix + $0 } ?? source
    }
}

extension FormatTarget {
    func formatFileOrLink(with formatter: VolumeFormatter, warn: (VolumeError) -> Void) throws(VolumeError) -> Layout {
        guard let link = LinkPort.path(in: path) else { return try format(with: formatter, warn: warn) }
        do throws(VolumeError) {
            let port = try LinkPort(path: link)
            try port.claim.acquire()
            return try format(port.connect(), with: formatter)
        } catch {
            throw error.about(path.printable)
        }
    }
}
