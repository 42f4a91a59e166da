import FATDisk
import FATSupport
import Foundation

/// A folder that is removed, with all in it, when the test is done with it.
package final class Scratch: Sendable {
    /// Where the build has put `swiftfat`: beside the test runner. Scripts have it on their PATH.
    package static let productsFolder = URL(filePath: "/proc/self/exe").resolvingSymlinksInPath()
        .deletingLastPathComponent().path

    package let path: String

    package init() throws {
        path = FileManager.default.temporaryDirectory.path + "/swiftfat-test-" + UUID().uuidString
        try FileManager.default.createDirectory(atPath: path, withIntermediateDirectories: false)
    }

    deinit { try? FileManager.default.removeItem(atPath: path) }

    package subscript(name: String) -> String { "\(path)/\(name)" }

    /// Runs a bash script in this folder.
    @discardableResult
    package func run(_ script: String, environment: [String: String] = [:]) throws -> Outcome {
        // A file, not a pipe: a daemon may keep a pipe open.
        let log = self[".output-\(UUID().uuidString)"]
        defer { unlink(log) }
        // No notification is to reach the desktop of whoever runs the tests.
        let noDesktop = ["DBUS_SESSION_BUS_ADDRESS": "unix:path=/dev/null", "SUDO_UID": "", "PKEXEC_UID": ""]
        var variables = ProcessInfo.processInfo.environment.merging(noDesktop) { $1 }.merging(environment) { $1 }
        variables["PATH"] = "\(Self.productsFolder):\(variables["PATH"] ?? "/usr/bin:/bin"):/usr/sbin:/sbin"
        variables["LC_ALL"] = "C.UTF-8"
        let words = ["bash", "-euo", "pipefail", "-c", "cd \"$0\"; exec </dev/null >\"$1\" 2>&1\n" + script, path, log]
        let arguments = words.map { strdup($0) } + [nil]
        let settings = variables.map { strdup("\($0)=\($1)") } + [nil]
        defer { for pointer in arguments + settings { free(pointer) } }

        // The test runner's threads block signals, and a child would inherit that.
        var (attributes, none) = (posix_spawnattr_t(), sigset_t())
        posix_spawnattr_init(&attributes)
        defer { posix_spawnattr_destroy(&attributes) }
        posix_spawnattr_setsigmask(&attributes, &none)
        posix_spawnattr_setflags(&attributes, Int16(POSIX_SPAWN_SETSIGMASK))
        var (child, status): (pid_t, Int32) = (0, 0)
        let code = posix_spawnp(&child, "bash", nil, &attributes, arguments, settings)
        guard code == 0 else { throw VolumeError(code) }
        _ = retryingInterrupts { waitpid(child, &status, 0) }
        let output = String(decoding: try Data(contentsOf: URL(filePath: log)), as: UTF8.self)
        return Outcome(status: status & 0x7F == 0 ? status >> 8 : 128 + status & 0x7F, output: output)
    }

    /// Runs a bash script that must succeed, and returns what it printed, less the last line break.
    @discardableResult
    package func sh(_ script: String, environment: [String: String] = [:]) throws -> String {
        let outcome = try run(script, environment: environment)
        guard outcome.status == 0 else {
            throw VolumeError(EIO, "`\(script)` exited \(outcome.status): \(outcome.output)")
        }
        return outcome.output.hasSuffix("\n") ? String(outcome.output.dropLast()) : outcome.output
    }

    package func image(_ name: String, isReadOnly: Bool = false) throws -> ImageFile {
        try ImageFile(Descriptor(path: self[name], flags: isReadOnly ? O_RDONLY : O_RDWR), isReadOnly: isReadOnly)
    }
}

/// How a script ended, and all that it printed on either stream.
package struct Outcome: Sendable {
    package let status: Int32
    package let output: String
}

extension Scratch {
    /// For a script in a new mount namespace, whose copies of other tests' mounts would keep those from ending.
    package static let leaveOthersMounts = #"""
        for other in $(findmnt -rno TARGET -t fuse.swiftfat,fuseblk.swiftfat); do
            umount --lazy --no-canonicalize "$(printf %b "$other")" 2>/dev/null || true
        done
        """#
}
