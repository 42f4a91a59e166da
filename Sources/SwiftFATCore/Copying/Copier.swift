import FATSupport
import Glibc

/// Carries out a ``CopyPlan``.
///
/// A draft has to be durable before it takes its name. Drafts therefore wait in a batch, which one flush serves.
final class Copier {
    private static let batchBytes = 32 * mebibyte

    /// The files that could not be read.
    private(set) var skipped: [CopyProblem] = []
    private let plan: CopyPlan
    private let skipsUnreadable: Bool
    private var batch: [(step: Int, draft: Draft)] = []
    private var batchLimit = 256
    /// The most drafts that have been on the destination at once, in this attempt.
    private var peakDraftCount = 0
    /// Whether each step that is over has left something on the destination.
    private var outcomes: [Bool?]
    private var copiedBytes = 0
    private var reportedBytes = 0

    private var destination: any FileSystem { plan.destination }

    init(_ plan: CopyPlan, skipsUnreadable: Bool) {
        (self.plan, self.skipsUnreadable) = (plan, skipsUnreadable)
        outcomes = Array(repeating: nil, count: plan.steps.count)
    }

    func run(progress: (CopyProgress) -> Void) async throws(VolumeError) {
        for (folder, drafts) in plan.oldDrafts { await destination.removeAbandonedDrafts(among: drafts, in: folder) }
        while try await !attempt(progress: progress) { batchLimit = peakDraftCount / 2 }

        let done = zip(plan.steps, outcomes).filter { $1 == true }.map(\.0)
        // Only now, as filling a folder changes its time. The root of a volume has none.
        for step in done where step.item.kind == .folder && !step.source.names.isEmpty && !step.target.names.isEmpty {
            try await stamp(step)
        }
        try await sync((done.map(\.target) + [plan.base]).map(\.description))
    }

    /// False if the room ran out, and a smaller batch might fit.
    private func attempt(progress: (CopyProgress) -> Void) async throws(VolumeError) -> Bool {
        (peakDraftCount, copiedBytes) = (0, 0)
        do {
            try await running { () throws(VolumeError) in
                for index in plan.steps.indices { try await take(step: index, progress: progress) }
            } then: { () throws(VolumeError) in
                try await publishBatch()
            }
            return true
        } catch {
            guard error.kind == .noSpace, peakDraftCount > 1 else { throw error }
            return false
        }
    }

    private func take(step index: Int, progress: (CopyProgress) -> Void) async throws(VolumeError) {
        try requireNotCancelled()
        let step = plan.steps[index]
        guard outcomes[index] == nil else {
            copiedBytes += step.item.size
            return
        }
        guard step.item.kind == .file else {
            if !step.exists { try await destination.createFolder("\(step.target)") }
            outcomes[index] = true
            return
        }
        if batch.reduce(step.item.size, { $0 + plan.steps[$1.step].item.size }) > Self.batchBytes {
            try await publishBatch()
        }
        peakDraftCount = max(peakDraftCount, batch.count + 1)
        try await writeDraft(for: index, progress: progress)
        if batch.count >= batchLimit || batch.first?.draft.needsSync == false { try await publishBatch() }
    }

    private func writeDraft(for index: Int, progress: (CopyProgress) -> Void) async throws(VolumeError) {
        let step = plan.steps[index]
        var isReading = true
        do throws(VolumeError) {
            let reader = try await FileReader("\(step.source)", in: plan.source)
            isReading = false
            try await running { () throws(VolumeError) in
                // A name that has appeared since the plan is not ours to replace.
                let draft = try await Draft(for: step.target, in: destination, replacing: step.exists) {
                    file throws(VolumeError) in
                    var (chunks, offset) = (reader.chunks(), 0)
                    while true {
                        reportedBytes = max(reportedBytes, copiedBytes)
                        let total = max(plan.totalBytes, reportedBytes)
                        progress(CopyProgress(path: "\(step.source)", copiedBytes: reportedBytes, totalBytes: total))
                        isReading = true
                        let chunk = try await chunks.next()
                        guard let chunk else {
                            let now = try await plan.source.info(at: "\(step.source)")
                            guard offset == step.item.size, now.size == offset, now.modified == step.item.modified
                            else {
                                throw .changed.about("\(step.source)".printable)
                            }
                            isReading = false
                            return
                        }
                        isReading = false
                        try await file.write(chunk, at: offset)
                        offset += chunk.count
                        copiedBytes += chunk.count
                    }
                }
                batch.append((index, draft))
            } then: { () throws(VolumeError) in
                try await reader.close()
            }
        } catch {
            guard skipsUnreadable, isReading, error.kind != .cancelled else { throw error }
            skipped.append(CopyProblem(path: "\(step.source)", reason: .unreadable, error: error))
            outcomes[index] = false
        }
    }

    /// Empties the batch, whatever happens.
    private func publishBatch() async throws(VolumeError) {
        var rest = batch[...]
        batch = []
        do {
            try await sync(rest.filter(\.draft.needsSync).map(\.draft.path))
            while let (index, draft) = rest.popFirst() {
                try await draft.publish()
                outcomes[index] = true
                try await stamp(plan.steps[index])
            }
        } catch {
            var error = error
            for (_, draft) in rest { error = await draft.discard(after: error) }
            throw error
        }
    }

    private func sync(_ paths: [String]) async throws(VolumeError) {
        // A volume's sync covers all that is on it.
        for path in paths.prefix(destination is Volume ? 1 : .max) { try await destination.sync(path) }
    }

    private func stamp(_ step: CopyPlan.Step) async throws(VolumeError) {
        let attributes = step.item.attributes.union(step.item.kind == .file ? .archive : [])
        do {
            try await destination.update("\(step.target)", attributes: attributes, modified: step.item.modified)
        } catch {
            // A mount that belongs to another user may let us write files, but not set their times.
            guard error.errno == EPERM else { throw error }
        }
    }
}
