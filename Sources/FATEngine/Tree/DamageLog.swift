import FATSupport

/// The first damage that a live volume came across. The volume then stays dirty, and may refuse further changes.
final class DamageLog {
    private(set) var first: VolumeError?
    let log: @Sendable (String) -> Void
    let alert: @Sendable (Trouble) -> Void
    private let consequence: Trouble
    private var lastLine: String?

    init(_ options: VolumeOptions) {
        (log, alert) = (options.log, options.alert)
        consequence = options.stopsAtDamage ? .readOnlyUntilRepaired : .needsRepair
    }

    func logOnce(_ line: String) {
        if line != lastLine { log(line) }
        lastLine = line
    }

    func note(_ error: VolumeError) {
        guard first == nil else { return }
        first = error
        log(error.description)
        alert(consequence)
    }
}
