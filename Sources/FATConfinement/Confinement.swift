import CFATLinux
import FATSupport
import Glibc

/// What a process does to itself before it reads a byte of a disk or a link. See docs/security.md.
///
/// From then on, a flaw that a hostile volume exploits gains only the descriptors that are open, and the paths that
/// were allowed. Those are none for a driver.
package struct Confinement {
    /// The means that this kernel does not offer.
    package private(set) var lacking: [String] = []
    /// Nil without Landlock.
    private let rules: Descriptor?
    private var calls = LINUX_CALLS_OF_DRIVER

    init() {
        LocalZone.keepLoaded()
        let number = linux_make_file_rules()
        rules = number < 0 ? nil : Descriptor(owning: number)
    }

    /// Confines a driver or a scout for good. It must have no other thread.
    ///
    /// The local zone goes on working, and so does a code page that was kept loaded.
    package static func enter() throws(VolumeError) -> Self {
        ProcessFiles.closeInherited()
        _ = chdir("/")
        try dropPrivileges()
        return Self().imposed()
    }

    package static func dropPrivileges() throws(VolumeError) {
        do { try Credentials.nobody.assume() } catch {
            // The root of an ordinary user's namespace may have nobody to become, and is no root to the system.
            guard let systemRoot = SystemFiles.status(of: "/proc")?.st_uid, systemRoot != 0 else { throw error }
            try Credentials.unchanged.assume()
        }
    }

    /// Lets the process read a file, or all below a folder. One that cannot be reached stays forbidden.
    mutating func allow(reading path: String) {
        if calls == LINUX_CALLS_OF_DRIVER { calls = LINUX_CALLS_OF_READER }
        guard let rules, let file = try? Descriptor(name: path, flags: linux_o_path) else { return }
        withExtendedLifetime(file) { linux_allow_files(rules.number, file.number, 0) }
    }

    /// Lets it also write to a file, or make, replace and remove what is below a folder.
    mutating func allow(writing file: Descriptor) {
        calls = LINUX_CALLS_OF_SAVER
        if let rules { linux_allow_files(rules.number, file.number, 1) }
    }

    /// Follows the change of ``Credentials``.
    @discardableResult
    consuming func imposed() -> Self {
        if rules.map({ linux_impose_file_rules($0.number) }) != 0 { lacking.append("Landlock") }
        // Image builds run under these, whose libraries consult a server at each call.
        let isFakeRoot = ["FAKEROOTKEY", "PSEUDO_PREFIX"].contains { SystemFiles.variable($0) != nil }
        if isFakeRoot || linux_filter_calls(calls) != 0 { lacking.append("seccomp") }
        return self
    }
}
