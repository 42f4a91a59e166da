import FATSupport
import Glibc

/// The descriptors of this process.
///
/// All that we open are marked to close on exec, which one that we inherited cannot be.
package enum ProcessFiles {
    package static let standardStreams = [STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO]

    /// Closes the caller's files, but for the standard streams and `kept`.
    package static func closeInherited(but kept: [Int32] = []) {
        for number in others where fcntl(number, F_GETFD) == 0 && !kept.contains(number) { close(number) }
    }

    /// For the child of a fork that never returns to the owners of those descriptors.
    package static func closeOwn(but kept: [Descriptor]) {
        closelog()
        for number in others where fcntl(number, F_GETFD) > 0 && !kept.contains(where: { $0.number == number }) {
            close(number)
        }
    }

    package static func redirect(_ streams: [Int32], to file: Descriptor?) {
        guard let file else { return }
        withExtendedLifetime(file) { for stream in streams { dup2(file.number, stream) } }
    }

    package static var nothing: Descriptor? { try? Descriptor(path: "/dev/null", flags: O_RDWR) }

    private static var others: [Int32] {
        SystemFiles.names(in: "/proc/self/fd").compactMap { Int32($0) }.filter { $0 > STDERR_FILENO }
    }
}
