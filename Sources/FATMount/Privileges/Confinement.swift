import CFATLinux
import FATSupport
import Glibc

/// What a process does to itself before it reads a byte of a disk or a link. See docs/security.md.
///
/// From then on, a flaw that a hostile volume exploits gains only the descriptors that are open.
package struct Confinement {
    private static let nobody: uid_t = 65_534

    /// The means that this kernel does not offer.
    package private(set) var lacking: [String] = []

    /// Confines the process for good. It must have no other thread.
    ///
    /// The local zone goes on working, and so does a code page that was kept loaded.
    package static func enter() throws(VolumeError) -> Self {
        LocalZone.keepLoaded()
        ProcessFiles.closeInherited()
        _ = chdir("/")
        try dropPrivileges()
        var confinement = Self()
        if linux_forbid_files() != 0 { confinement.lacking.append("Landlock") }
        if linux_filter_calls() != 0 { confinement.lacking.append("seccomp") }
        return confinement
    }

    static func dropPrivileges() throws(VolumeError) {
        if geteuid() == 0, linux_become(nobody, nobody) != 0 {
            let refusal = VolumeError.system(
                "cannot stop being root",
                remedy: "Allow the driver to become user \(nobody), or mount as an ordinary user.")
            // The root of an ordinary user's namespace may have nobody to become, and is no root to the system.
            guard let systemRoot = SystemFiles.status(of: "/proc")?.st_uid, systemRoot != 0 else { throw refusal }
        }
        guard linux_limit_privileges(0, 0) == 0 else { throw .system("cannot give up privileges") }
    }
}
