import FATSupport

extension Timestamp {
    /// The time that a reproducible build has set in `SOURCE_DATE_EPOCH`, if any.
    static func sourceDate() throws(VolumeError) -> Timestamp? {
        guard let text = SystemFiles.variable("SOURCE_DATE_EPOCH") else { return nil }
        guard text.allSatisfy(\.isNumber), let seconds = Int(text) else {
            throw .unfit(
                text, for: "SOURCE_DATE_EPOCH",
                remedy: "Set it to whole seconds since 1970, as `date +%s` prints them, or unset it.")
        }
        return Timestamp(seconds: seconds)
    }
}
