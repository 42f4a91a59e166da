import FATDisk
import FATSupport
import Glibc
import Synchronization

/// Keeps asking a card's reader for a report of a change while a file is open. The kernel serves that from its pages,
/// so no request would make us ask.
final class ReaderWatch: Sendable {
    private let card: ResumingDevice
    private let openFiles: OpenFiles
    private let isWatching = Atomic(false)

    init(of card: ResumingDevice, for openFiles: OpenFiles) { (self.card, self.openFiles) = (card, openFiles) }

    func noteOpening() {
        guard takeWatch(), (try? SystemThread(name: "reader") { self.watch() }) == nil else { return }
        isWatching.store(false, ordering: .sequentiallyConsistent)
    }

    private func takeWatch() -> Bool { !isWatching.exchange(true, ordering: .sequentiallyConsistent) }

    private func watch() {
        repeat {
            // Linux itself asks the reader only every 2 s.
            usleep(500_000)
            card.catchUp {}
            isWatching.store(false, ordering: .sequentiallyConsistent)
        } while !openFiles.filesWithPages.isEmpty && takeWatch()
    }
}
