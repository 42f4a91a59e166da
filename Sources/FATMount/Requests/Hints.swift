import FATSupport

/// Says in the log why a request was refused, and what would let it through. Programs see only an errno.
final class Hints: Sendable {
    private static let options: [Advice: String] = [.storeLinks: "mfsymlinks", .mapNames: "mapposix"]
    private static let limit = 100

    private let log: @Sendable (String) -> Void
    private let given = Locked<Set<String>>([])

    init(log: @escaping @Sendable (String) -> Void) { self.log = log }

    func give(_ hint: String, onceFor topic: String? = nil) {
        if given.withLock({ $0.count < Self.limit && $0.insert(topic ?? hint).inserted }) { log(hint) }
    }

    func note(_ refusal: VolumeError) {
        guard let option = refusal.advice.flatMap({ Self.options[$0] }) else { return }
        give("\(refusal.context). To store such, mount with -o \(option).", onceFor: option)
    }
}
