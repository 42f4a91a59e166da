import Testing

extension Trait where Self == TimeLimitTrait {
    /// For tests that would hang if they failed. The time includes all that they wait for a thread, and that can be
    /// the whole run, since other tests block theirs.
    static var mustEnd: Self { .timeLimit(.minutes(15)) }
}
