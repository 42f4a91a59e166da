import FATFormat
import FATSupport
import Glibc

/// Gives drafts their names, in a ``Batch``. Only one that is whole, and verified if so asked, gets its file's own.
final class Publisher {
    let batch: Batch
    private let policy: CopyPolicy
    private let verifier: Verifier?
    private let log: CopyLog

    init(from source: any Source, to sink: any Sink, _ policy: CopyPolicy, meter: Meter, log: CopyLog) {
        (self.policy, self.log) = (policy, log)
        batch = Batch(for: sink, verifying: policy.verifies ? source : nil)
        verifier = policy.verifies ? Verifier(source: source, top: sink, meter: meter) : nil
    }

    /// Runs the whole copy of `entries`, and has the last word on them.
    func run(_ entries: [Entry], copy: Batch.Step) throws(VolumeError) {
        try batch.run(copy)
        guard log.unverifiedCount == 0 else { throw .gone }
        do throws(VolumeError) { try verifier?.lookAgain(at: entries) } catch {
            log.isRefuted = error.kind != .cancelled
            throw error
        }
    }

    /// Only after its files have their names, as those change its time.
    func stamp(_ folder: any Sink, like entry: Entry) throws(VolumeError) {
        try batch.add(0, in: folder) { () throws(VolumeError) in try folder.stamp(like: entry) }
    }

    /// Sees to the name of a file that has been read as far as it will be.
    func conclude(_ copy: FileCopy) throws(VolumeError) {
        let (file, folder) = (copy.file, copy.folder)
        guard var failure = copy.failure else { return try publish(copy.draft!, of: file, as: file.name, in: folder) }
        guard policy.skipping.contains(.unreadable) else { throw failure }
        let hasGone = failure.kind == .disconnected
        if policy.salvages, let draft = copy.draft, copy.byteCount > 0, failure.errno != VolumeError.changed.errno {
            if hasGone { failure = VolumeError(failure.errno, "it was cut short") }
            let mark = failure.isDamage && copy.byteCount == file.size ? "unsure" : "partial"
            let name = try spareName(for: file, marked: mark, in: folder)
            log.fail(file, with: failure, savedAs: name)
            try publish(draft, of: file, as: name, in: folder)
        } else if !hasGone {
            log.fail(file, with: failure)
        }
        if hasGone { throw .gone }
    }

    private func publish(_ draft: any Draft, of file: Entry, as name: FileName, in folder: any Sink) throws(VolumeError)
    {
        try draft.finish()
        try batch.add(file.size, in: folder) { [unowned self] () throws(VolumeError) in
            try log.attempt(file, in: folder) { () throws(VolumeError) in
                var name = name
                if file.isDue, let flaw = try verifier?.flaw(in: draft, of: file) {
                    guard policy.salvages else { return log.fail(file, with: flaw) }
                    name = try spareName(for: file, marked: "unsure", in: folder)
                    // After a card has gone, this may be the only copy, and is most likely right.
                    if flaw.kind == .disconnected {
                        log.leaveUnverified(file)
                    } else {
                        log.fail(file, with: flaw, savedAs: name)
                    }
                }
                // A name that has appeared since the plan is not ours to replace.
                try draft.publish(as: name, replacing: file.fate == .overExisting)
                log.didPublish(file)
            }
        }
    }

    /// One that is free, and that no program takes for the file's.
    private func spareName(for file: Entry, marked mark: String, in folder: any Sink) throws(VolumeError) -> FileName {
        var number = 1
        while try folder.occupant(of: file.name.marked(mark, number)) != nil { number += 1 }
        return file.name.marked(mark, number)
    }
}
