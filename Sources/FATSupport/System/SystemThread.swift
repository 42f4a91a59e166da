import CFATLinux
import Glibc

/// A thread of the operating system, for work that blocks.
package final class SystemThread: @unchecked Sendable {
    private typealias Start = (name: String, body: @Sendable () -> Void)

    private var handle: pthread_t?

    /// Starts `body`. The first 15 bytes of `name` show in `top` and in debuggers.
    package init(name: String, _ body: @escaping @Sendable () -> Void) throws(VolumeError) {
        let start = Unmanaged.passRetained(Locked<Start>((name, body)))
        var handle = pthread_t()
        let code = pthread_create(
            &handle, nil,
            { argument in
                guard let argument else { return nil }
                let start = Unmanaged<Locked<Start>>.fromOpaque(argument).takeRetainedValue().withLock { $0 }
                linux_name_thread(start.name)
                start.body()
                return nil
            }, start.toOpaque())
        guard code == 0 else {
            start.release()
            throw VolumeError(code).about("cannot start a thread")
        }
        self.handle = handle
    }

    /// Waits for the thread to end. Only its owner calls this.
    package func join() {
        if let handle { pthread_join(handle, nil) }
        handle = nil
    }

    deinit {
        if let handle { pthread_detach(handle) }
    }
}
