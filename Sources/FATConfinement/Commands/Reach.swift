import CFATLinux
import FATFormat
import FATSupport
import Glibc
import SwiftFATCore

/// All that a command may get at, which is what its command line names.
package struct Reach {
    /// What it does with a medium. Each includes those before it.
    package enum Use: Comparable {
        case reading
        case writing
        /// It changes the partition's entry, which lies outside the partition.
        case relisting
        /// It makes an image that is not there.
        case creating
    }

    /// Images, devices and links.
    package var media: [(source: String, use: Use)] = []
    /// Files and trees of this machine that it reads.
    package var inputs: [String] = []
    package var followsLinks = true
    /// Where it saves: a folder, a device or a pipe, or else the name of one copy.
    package var output: String?
    /// An output that is missing is a folder, and those that lead to it are made too.
    package var makesOutputFolder = false
    package var keepsUndoFiles = false
    /// The inherited descriptors that it uses, besides the standard streams.
    package var streams: [Int32] = []
    package var codePage = 437

    package init() {}

    /// Confines this process, which must have one thread, for good. `body` may start others.
    package func confine<Value>(_ body: () throws(VolumeError) -> Value) throws(VolumeError) -> Value {
        // glibc could not load them later.
        let codePages = [CodePage.standard, try? CodePage(codePage)]
        Wildcards.keepLoaded()
        let porter = try PorterProcess.start(for: self)
        defer { porter.dismiss() }
        ProcessFiles.closeInherited(but: streams)

        var confinement = Confinement()
        // Claims consult these, and Swift's runtime would not survive without the second.
        for path in ["/sys", "/proc"] + inputs { confinement.allow(reading: path) }
        let landing = output.map { Landing(for: $0, in: self) }
        let credentials = landing.map { Credentials.least(writing: $0.nearestPlace) } ?? .nobody
        // A container may allow root no other user.
        do { try credentials.assume() } catch { try Credentials.unchanged.assume() }
        let place = try landing?.prepare(in: &confinement)
        defer { place?.porter?.dismiss() }
        confinement.imposed()

        Porter.current = porter
        // A rule is tied to an inode, which some file systems make anew once nobody holds it.
        defer { withExtendedLifetime((codePages, place)) {} }
        return try body()
    }
}

extension Porter {
    /// Forks one. It answers with `serve` until this process dismisses it or ends, and then calls `tidy`.
    static func start(
        keeping files: [Descriptor] = [],
        serve: (Errand, _ path: String, _ details: Message) throws(VolumeError) -> Message,
        tidy: () -> Void = {}
    ) throws(VolumeError) -> Porter {
        let (child, ports) = try ChildProcess.fork(withPorts: 1) { ports in
            ProcessFiles.closeOwn(but: files + [ports[0].socket])
            // A command that is interrupted still needs it to tidy up.
            for number in [SIGINT, SIGTERM, SIGHUP] { signal(number, SIG_IGN) }
            linux_name_thread("fat-porter")
            while let request = ports[0].receive() {
                ports[0].answer { () throws(VolumeError) in
                    guard let errand = Errand(rawValue: request[0]), !request[1].utf8.contains(0) else {
                        throw .refused
                    }
                    return try serve(errand, request[1], Message(words: Array(request.words.dropFirst(2))))
                }
            }
            tidy()
        }
        return Porter(child, at: ports[0])
    }
}

extension VolumeError {
    /// A porter's answer to what is out of reach.
    static var refused: Self { Self(EACCES) }
}
