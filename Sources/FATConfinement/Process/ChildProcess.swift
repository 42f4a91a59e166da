import CFATLinux
import FATSupport
import Glibc

/// Starts other processes, with no shell in between.
package enum ChildProcess {
    /// Runs a program from the search path, and returns its exit status and the start of what it printed.
    package static func run(_ words: [String]) throws(VolumeError) -> (status: Int32, output: String) {
        let ends = try socketPair(for: "cannot run \(words[0])")
        let printed = Descriptor(owning: ends[0])
        var (actions, attributes, noSignals) = (posix_spawn_file_actions_t(), posix_spawnattr_t(), sigset_t())
        posix_spawn_file_actions_init(&actions)
        posix_spawnattr_init(&attributes)
        let arguments = words.map { strdup($0) } + [nil]
        defer {
            posix_spawn_file_actions_destroy(&actions)
            posix_spawnattr_destroy(&attributes)
            for argument in arguments { free(argument) }
        }
        for stream in [STDOUT_FILENO, STDERR_FILENO] { posix_spawn_file_actions_adddup2(&actions, ends[1], stream) }
        posix_spawnattr_setsigmask(&attributes, &noSignals)
        posix_spawnattr_setflags(&attributes, Int16(POSIX_SPAWN_SETSIGMASK))
        var child: pid_t = 0
        let code = posix_spawnp(&child, words[0], &actions, &attributes, arguments, environ)
        close(ends[1])
        guard code == 0 else { throw VolumeError(code).about("cannot run \(words[0])") }

        var output = (printed.nextBytes() ?? []).prefix(4096)
        while output.last == UInt8(ascii: "\n") { output.removeLast() }
        return (status(of: child), String(decoding: output, as: UTF8.self))
    }

    /// Runs `body` in a copy of this process, which must have one thread. Each gets its ends of the ports between them.
    package static func fork(withPorts count: Int, _ body: ([MessagePort]) -> Void) throws(VolumeError) -> (
        child: pid_t, ports: [MessagePort]
    ) {
        let attempt = "cannot start a process"
        let pairs = try (0..<count).map { _ throws(VolumeError) in try socketPair(of: SOCK_SEQPACKET, for: attempt) }
        let child = linux_fork()
        guard child >= 0 else { throw .system(attempt) }
        let (kept, dropped) = child == 0 ? (1, 0) : (0, 1)
        for pair in pairs { close(pair[dropped]) }
        let ports = pairs.map { MessagePort(socket: Descriptor(owning: $0[kept])) }
        guard child == 0 else { return (child, ports) }
        body(ports)
        _exit(0)
    }

    /// Two connected descriptors, which close on exec.
    package static func socketPair(of type: __socket_type = SOCK_STREAM, for attempt: String) throws(VolumeError)
        -> [Int32]
    {
        var ends: [Int32] = [0, 0]
        guard socketpair(AF_UNIX, Int32(type.rawValue | SOCK_CLOEXEC.rawValue), 0, &ends) == 0 else {
            throw .system(attempt)
        }
        return ends
    }

    /// Waits for a child to end. A signal counts as 128 and its number, as in a shell.
    package static func status(of child: pid_t) -> Int32 {
        var status: Int32 = 0
        _ = retryingInterrupts { waitpid(child, &status, 0) }
        return status & 0x7F == 0 ? status >> 8 & 0xFF : 128 + status & 0x7F
    }
}
