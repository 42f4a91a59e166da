import FATSupport

/// What `-o` says to the `mount` command: the options, and the words that choose what is to be mounted.
package struct MountRequest {
    /// The kernel shows these in the mount table, from where mount(8) hands them to a remount.
    private static let echoed: Set<Substring> = ["user_id", "group_id", "blksize", "max_read", "seclabel"]

    package let options: MountOptions
    package let isRemount: Bool
    /// Where the volume starts, in bytes.
    package private(set) var offset: Int?
    /// Whether `ro` or `rw` was given.
    let choosesAccess: Bool

    package init(parsing lists: [String]) throws(VolumeError) {
        let words = lists.flatMap(MountOptions.words)
        (isRemount, choosesAccess) = (words.contains("remount"), words.contains("ro") || words.contains("rw"))
        var rest: [String] = []
        for word in words.map(MountWord.init) where word.text != "remount" {
            if word.name == "offset" {
                offset = try word.value("a number of bytes, such as 1048576 or 1M", Int.init(size:))
            } else if !isRemount || !Self.echoed.contains(word.name) {
                rest.append(word.text)
            }
        }
        options = try MountOptions(parsing: rest)
    }
}
