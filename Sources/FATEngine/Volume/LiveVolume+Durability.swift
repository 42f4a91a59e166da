extension LiveVolume {
    /// All that has been done so far is durable once `done` has reached what is `due` now.
    package var commitNumbers: (due: Int, done: Int) {
        lock.monitor.withLock {
            (committer.queue.sealedCount + (committer.queue.hasUnsealedChanges ? 1 : 0), committer.queue.doneCount)
        }
    }
}
