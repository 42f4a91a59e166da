import CFATLinux
import FATDisk
import FATLink
import FATSupport
import Glibc
import SwiftFATCore

/// The other end of a command's ``Porter``. It keeps the caller's rights, and reads no byte of what it opens.
///
/// The command may have been taken over, so each errand is held against its ``Reach``.
struct PorterProcess {
    private static let knownFlags =
        O_ACCMODE | O_CREAT | O_EXCL | O_APPEND | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_DIRECTORY | linux_o_direct
        | linux_o_path

    private let media: [NamedMedium]
    private let inputs: NamedInputs
    private let undoFolder: UndoFolder?
    private let capture: String?
    private var madeImages: Set<String> = []

    static func start(for reach: Reach) throws(VolumeError) -> Porter {
        var process = Self(reach)
        return try Porter.start { errand, path, details throws(VolumeError) in try process.run(errand, path, details) }
    }

    private init(_ reach: Reach) {
        media = reach.media.map(NamedMedium.init)
        inputs = NamedInputs(reach.inputs, followingLinks: reach.followsLinks)
        undoFolder = reach.undoFiles.flatMap { try? UndoFolder(nil, for: $0) }
        capture = media.contains(where: \.isLink) ? LinkCapture.requestedPath : nil
    }

    private mutating func run(_ errand: Porter.Errand, _ path: String, _ details: Message) throws(VolumeError)
        -> Message
    {
        var medium: NamedMedium? { media.filter { $0.use(of: path) != nil }.max { $0.use < $1.use } }
        var mayRelist: Bool { medium?.use(of: path) ?? .reading >= .writing }
        switch errand {
        case .open:
            guard let flags = Int32(details[0]), flags & ~Self.knownFlags == 0 else { throw .refused }
            return Message(file: try open(path, flags, of: medium))
        case .resolve where medium != nil:
            guard let real = SystemFiles.realPath(of: path) else { throw VolumeError(errno) }
            return Message(words: [real])
        case .remove where madeImages.contains(path) || isUndoFile(path):
            unlink(path)
        case .makeDurableFolder where path == undoFolder?.path:
            try Self.maker.making { () throws(VolumeError) in try undoFolder?.make() }
        case .findLocker where media.contains { $0.leadsTo(path) || $0.use(of: path) != nil }:
            let locker = RangeLocks.locker(at: Int(details[0]) ?? 0, of: path, except: details[1])
            return Message(words: locker.map { [$0.name, "\($0.id)"] } ?? [])
        case .rereadPartitions where mayRelist:
            try DeviceFile(path: path, mode: .readOnly).rereadPartitions()
        case .resizePartition where mayRelist:
            guard let number = Int32(details[0]), let start = Int(details[1]), let end = Int(details[2]),
                0 <= start, start <= end
            else { throw .refused }
            try DeviceFile(path: path, mode: .readOnly).tellKernel(ofPartition: Int(number), at: start..<end)
        case .lockLink where medium?.isLink == true:
            return Message(file: try LinkPort.lockFile(of: path))
        case .connect where medium?.isLink == true:
            return Message(file: try ByteStream(connectingTo: path).descriptor)
        default: throw .refused
        }
        return Message()
    }

    private func isUndoFile(_ path: String) -> Bool { undoFolder?.holds(path) == true }

    private static var maker: Credentials { .invoker ?? .unchanged }

    private mutating func open(_ path: String, _ flags: Int32, of medium: NamedMedium?) throws(VolumeError)
        -> Descriptor
    {
        let (writes, creates) = (flags & O_ACCMODE != O_RDONLY, flags & O_CREAT != 0)
        func create(mode: mode_t) throws(VolumeError) -> Descriptor {
            try Self.maker.making { () throws(VolumeError) in try Descriptor(name: path, flags: flags, mode: mode) }
        }
        if let medium, !creates { return try medium.open(path, flags) }
        if medium?.use(of: path) == .creating, flags & O_EXCL != 0 {
            let image = try create(mode: 0o666)
            madeImages.insert(path)
            return image
        }
        if isUndoFile(path) && flags & O_EXCL != 0 || path == capture, creates { return try create(mode: 0o600) }
        guard !writes, !creates else { throw .refused }
        if isUndoFile(path) || path == undoFolder?.path {
            return try Descriptor(name: path, flags: flags)
        }
        if let input = try inputs.open(path, flags) { return input }
        guard media.contains(where: { $0.leadsTo(path) }) else { throw .refused }
        return try NamedMedium.openForLocks(path, flags)
    }
}
