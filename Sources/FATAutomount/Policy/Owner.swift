import FATSupport
import FATUdev
import Glibc

/// Whose an automounted volume is.
struct Owner: Equatable {
    let user: uid_t
    let group: gid_t
    /// The group may use it too.
    let isShared: Bool

    /// The user at the seat, else the only regular user, else root together with `plugdev`.
    init(
        atSeat seated: Account?, among accounts: some Sequence<Account>, regularIDs: ClosedRange<uid_t>, plugdev: gid_t?
    ) {
        var people: [uid_t: Account] = [:]
        for account in accounts where regularIDs.contains(account.user) && account.canLogIn {
            people[account.user] = people[account.user] ?? account
            // A directory service may have thousands more.
            if people.count > 1 { break }
        }
        // A login screen sits at the seat too, under a system account. People from a directory lie above the range.
        let person = seated.flatMap { $0.user >= regularIDs.lowerBound && $0.canLogIn ? $0 : nil }
        if let account = person ?? (people.count == 1 ? people.values.first : nil) {
            (user, group, isShared) = (account.user, account.group, false)
        } else {
            (user, group, isShared) = (0, plugdev ?? 0, plugdev != nil)
        }
    }

    /// The owner on this machine, at this moment.
    init(of device: UdevDevice) {
        let account = Self.user(at: device["ID_SEAT"] ?? "seat0").flatMap { Account(getpwuid($0)) }
        let plugdev = getgrnam("plugdev")?.pointee.gr_gid
        setpwent()
        defer { endpwent() }
        self.init(
            atSeat: account, among: AnyIterator { Account(getpwent()) },
            regularIDs: Self.regularIDs(loginDefaults: SystemFiles.text(at: "/etc/login.defs") ?? ""), plugdev: plugdev)
    }

    /// Closed folders keep others out. The files have the usual modes, which copies of them inherit.
    var mountOptions: String {
        "uid=\(user),gid=\(group),\(isShared ? "umask=002,dmask=007" : "umask=022,dmask=077"),showexec"
    }

    static func regularIDs(loginDefaults text: String) -> ClosedRange<uid_t> {
        func number(for key: Substring) -> uid_t? { SystemFiles.values(of: key, in: text).first.flatMap { uid_t($0) } }
        let lowest = number(for: "UID_MIN") ?? 1000
        return lowest...max(lowest, number(for: "UID_MAX") ?? 60_000)
    }

    /// Asks libsystemd, which is wherever there are seats. Loading it here spares all other commands the need for it.
    private static func user(at seat: String) -> uid_t? {
        typealias Query =
            @convention(c) (UnsafePointer<CChar>, _ session: UnsafeRawPointer?, UnsafeMutablePointer<uid_t>) -> Int32
        guard let library = dlopen("libsystemd.so.0", RTLD_NOW), let query = dlsym(library, "sd_seat_get_active") else {
            return nil
        }
        var user: uid_t = 0
        return unsafeBitCast(query, to: Query.self)(seat, nil, &user) >= 0 ? user : nil
    }
}

/// An entry in the user database.
struct Account {
    let user: uid_t
    let group: gid_t
    let shell: String

    var canLogIn: Bool { !shell.hasSuffix("/nologin") && !shell.hasSuffix("/false") }
}

extension Account {
    fileprivate init?(_ entry: UnsafeMutablePointer<passwd>?) {
        guard let entry = entry?.pointee else { return nil }
        self.init(user: entry.pw_uid, group: entry.pw_gid, shell: entry.pw_shell.map { String(cString: $0) } ?? "")
    }
}
