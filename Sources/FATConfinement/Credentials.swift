import CFATLinux
import FATSupport
import Glibc

/// Whom a confined process runs as. Only root changes into another.
package struct Credentials {
    private var account: (user: uid_t, group: gid_t, groups: [gid_t])?
    /// It keeps the one capability that lets root write into another's folder.
    private var overridesModes = false

    static let nobody = Self(account: (65_534, 65_534, []))
    static let unchanged = Self()

    /// The person who ran `sudo` or `pkexec`.
    static var invoker: Self? {
        guard geteuid() == 0,
            let user = (SystemFiles.variable("SUDO_UID") ?? SystemFiles.variable("PKEXEC_UID")).flatMap({ uid_t($0) }),
            user != 0, user != .max
        else { return nil }
        let entry = getpwuid(user)?.pointee
        guard let group = SystemFiles.variable("SUDO_GID").flatMap({ gid_t($0) }) ?? entry?.pw_gid else { return nil }
        var (groups, count) = ([gid_t](repeating: group, count: Int(NGROUPS_MAX)), NGROUPS_MAX)
        if entry.map({ getgrouplist($0.pw_name, group, &groups, &count) }) ?? -1 < 0 { count = 1 }
        return Self(account: (user, group, Array(groups.prefix(Int(count)))))
    }

    /// The person who is concerned by `owner`'s files. Root's are the concern of whoever became root.
    package static func person(behind owner: uid_t) -> Self? {
        guard geteuid() == 0 else { return .unchanged }
        return owner == 0 ? invoker : getpwuid(owner).map { Self(account: (owner, $0.pointee.pw_gid, [])) }
    }

    /// The least that may write to these files and folders. What it saves there is the invoker's, or else root's as with cp.
    static func least(writing paths: @autoclosure () -> [String]) -> Self {
        guard geteuid() == 0 else { return .unchanged }
        let paths = paths()
        return [invoker, .unchanged].compactMap(\.self).first { $0.mayWrite(to: paths) } ?? Self(overridesModes: true)
    }

    /// Only the kernel knows all that counts, such as access lists, so a copy of this process tries.
    private func mayWrite(to paths: [String]) -> Bool {
        let trial = try? ChildProcess.fork(withPorts: 0) { _ in
            // Unless it is asked for the effective rights, `access` gives root its capabilities back.
            guard (try? assume()) != nil, paths.allSatisfy({ faccessat(AT_FDCWD, $0, W_OK, AT_EACCESS) == 0 }) else {
                _exit(1)
            }
        }
        return trial.map { ChildProcess.status(of: $0.child) } == 0
    }

    /// For good, in a process with one thread.
    package func assume() throws(VolumeError) {
        if let (user, group, groups) = account, geteuid() == 0, linux_become(user, group, groups, groups.count) != 0 {
            throw .system(
                "cannot stop being root",
                remedy: "Allow swiftfat to become user \(user), or run it as an ordinary user.")
        }
        guard linux_limit_privileges(0, overridesModes ? 1 : 0) == 0 else { throw .system("cannot give up privileges") }
    }

    /// Has root make something in this user's name, or in its own where the user may not.
    func making<Value>(_ make: () throws(VolumeError) -> Value) throws(VolumeError) -> Value {
        if let (user, group, groups) = account, setgroups(groups.count, groups) == 0 {
            let ownGroup = getegid()
            defer { _ = (seteuid(0), setegid(ownGroup)) }
            do {
                if setegid(group) == 0, seteuid(user) == 0 { return try make() }
            } catch {
                guard error.errno == EACCES else { throw error }
            }
        }
        return try make()
    }
}
