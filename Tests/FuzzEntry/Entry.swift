import FATSupport
import Fuzzing

/// libFuzzer calls this with each input.
@_cdecl("LLVMFuzzerTestOneInput")
public func testOneInput(_ start: UnsafePointer<UInt8>?, _ count: Int) -> Int32 {
    if let breach = Fuzzer.run(Array(UnsafeBufferPointer(start: start, count: count))) { fatalError(breach) }
    return 0
}
