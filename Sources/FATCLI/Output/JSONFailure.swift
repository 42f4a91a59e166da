import FATSupport

/// What a command with `--json` prints under "error".
struct JSONFailure: Encodable {
    let errno: Int32
    let message: String
    let remedy: String?

    init(_ failure: VolumeError) {
        (errno, message, remedy) = (failure.errno, failure.context, failure.forCommands.remedy)
    }

    /// Prints nothing after other output, which a second value would spoil.
    static func print(_ failure: VolumeError, ifAskedBy words: [String]) {
        guard words.prefix(while: { $0 != "--" }).contains(where: Option.json.matches), !Terminal.hasPrinted else {
            return
        }
        try? Terminal.printJSON(["error": Self(failure)], onOneLine: true)
    }
}
