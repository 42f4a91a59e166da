import CFATLinux
// Confines itself, tries what a driver that had been taken over would, and prints what succeeded.
// ConfinementProbe none|landlock|all FOLDER, where FOLDER has `file` and `program`, and is open to anybody.
// ConfinementProbe command WORD... does the same for a command.
import FATConfinement
import FATSupport
import Glibc

if CommandLine.arguments[1] == "command" {
    try probeAsCommand(CommandLine.arguments.dropFirst(2))
    exit(0)
}

let (means, folder) = (CommandLine.arguments[1], CommandLine.arguments[2])

func succeeded(_ attempt: String) { _ = write(STDOUT_FILENO, attempt + " ", attempt.utf8.count + 1) }

/// Calls `bind`, `connect` or the like with the address of a port on this machine.
func call(
    _ function: (Int32, UnsafeMutablePointer<sockaddr>, inout socklen_t) -> Int32, _ socket: Int32,
    _ port: inout in_port_t
) -> Bool {
    var address = sockaddr_in()
    (address.sin_family, address.sin_port, address.sin_addr.s_addr) = (
        sa_family_t(AF_INET), port, INADDR_LOOPBACK.bigEndian
    )
    var length = socklen_t(MemoryLayout.size(ofValue: address))
    defer { port = address.sin_port }
    return withUnsafeMutableBytes(of: &address) {
        function(socket, $0.baseAddress!.assumingMemoryBound(to: sockaddr.self), &length) == 0
    }
}

func tcpSocket() -> Int32 { socket(AF_INET, Int32(SOCK_STREAM.rawValue | SOCK_CLOEXEC.rawValue), 0) }

// The servers are its own, and so is a socket from before the confinement.
var port: in_port_t = 0
let (server, earlySocket, unixServer) = (tcpSocket(), tcpSocket(), try Descriptor.unixSocket())
guard call({ bind($0, $1, $2) }, server, &port), call({ getsockname($0, $1, &$2) }, server, &port),
    listen(server, 4) == 0,
    try unixServer.call(bind, with: folder + "/socket") == 0, listen(unixServer.number, 4) == 0,
    chmod(folder + "/socket", 0o777) == 0
else { exit(2) }

if means == "all", case let lacking = try Confinement.enter().lacking, !lacking.isEmpty { succeeded("\(lacking)") }
if means == "landlock", linux_limit_privileges(0, 0) != 0 || linux_impose_file_rules(linux_make_file_rules()) != 0 {
    exit(3)
}

if open(folder + "/file", O_RDONLY) >= 0 { succeeded("read") }
if open(folder + "/new", O_WRONLY | O_CREAT, 0o666) >= 0 { succeeded("create") }
if unlink(folder + "/file") == 0 { succeeded("remove") }
if means != "landlock" {
    if tcpSocket() >= 0 { succeeded("socket") }
    if call({ connect($0, $1, $2) }, earlySocket, &port) { succeeded("connect") }
    if (try? Descriptor.unixSocket().call(connect, with: folder + "/socket")) == 0 { succeeded("connect-locally") }
    if mmap(nil, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED { succeeded("code") }
    var waiting: Int32 = 0
    if ioctl(STDOUT_FILENO, UInt(FIONREAD), &waiting) == 0 { succeeded("ioctl") }
    if kill(getpid(), 0) == 0 { succeeded("signal") }
    let child = linux_fork()
    if child == 0 { _exit(0) }
    if child > 0 { succeeded("fork") }
}
try SystemThread(name: "probe") { succeeded("thread") }.join()
execv(folder + "/program", [strdup("echo"), strdup("execute"), nil])
