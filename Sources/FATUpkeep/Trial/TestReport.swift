/// What a test has found out about a card.
public struct TestReport: Hashable, Codable, Sendable {
    /// Whether the card can be trusted.
    public enum Verdict: String, Codable, Sendable {
        /// It gave back all that was written.
        case genuine
        /// It holds less than it claims.
        case fake
        /// Some places failed, or gave back wrong bytes.
        case faulty
    }

    /// A volume that reaches past the real size of a fake.
    public struct Overhang: Hashable, Codable, Sendable {
        /// Nil if the card has no partitions.
        public let partition: Int?
        /// The files that lie beyond the real size, wholly or in part. A folder ends in a slash, and stands for all in it.
        public internal(set) var lostPaths: [String] = []
        /// The size in bytes to which to resize it, once the lost files are removed. Nil if there is an `obstacle`.
        public internal(set) var fittingSize: Int?
        /// Why it cannot be resized as it is, as a phrase.
        public internal(set) var obstacle: String?
    }

    /// Whether the card can be trusted.
    public internal(set) var verdict = Verdict.genuine
    /// The size that the card states.
    public let claimedBytes: Int
    /// How many bytes from its start on were found to hold. It errs on the small side.
    public internal(set) var realBytes: Int
    /// Whether writes beyond the real size land on what is stored below it.
    public internal(set) var wraps = false
    /// How much was written to push the test's marks out of any cache. A fake with a larger one can pass.
    public internal(set) var cacheBytes = 0
    /// How much free space a full test has tried, sector by sector.
    public internal(set) var triedBytes = 0
    /// The speed of large reads. Nil if there were none.
    public internal(set) var readBytesPerSecond: Int?
    /// The speed of large writes. Nil if there were none.
    public internal(set) var writeBytesPerSecond: Int?
    /// Empty unless the card is a fake.
    public internal(set) var overhangs: [Overhang] = []
}
