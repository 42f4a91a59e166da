// Takes turns on a volume: TurnTaker SOURCE NAME TURNS [LAST]. In turn number LAST it kills itself in mid-work.
// It prints "counted N" in each turn, and "stored ID" for each item that it has been promised.
import Glibc
import SwiftFATCore

/// The test knows this rule too: a version's length and every byte follow from its number.
func content(of version: Int) -> [UInt8] {
    Array(String(repeating: "\(version);", count: 1 + version * 37 % 3000).utf8)
}

func say(_ line: String) { _ = write(STDOUT_FILENO, line + "\n", line.utf8.count + 1) }

let (source, name) = (CommandLine.arguments[1], CommandLine.arguments[2])
let numbers = CommandLine.arguments.dropFirst(3).compactMap { Int($0) }
let shared = SharedVolume(.path(source), options: .init(log: { _ in }))
for turn in 1...numbers[0] {
    try await shared.withTurn { volume in
        let store = try await DataStore(named: "items", in: volume)
        // A lost turn, or a stale cache, would show as a count that repeats.
        let version = (try await store.load("count", as: Int.self) ?? 0) + 1
        try await store.store(version, id: "count")
        say("counted \(version)")
        let isLast = numbers.count > 1 && turn == numbers[1]
        for round in 0..<(isLast ? .max : 1) {
            if isLast, round == 1 {
                Task.detached {
                    usleep(.random(in: 0...20_000))
                    kill(getpid(), SIGKILL)
                }
            }
            for id in ["common", "\(name) \(version)"] {
                try await store.store(id: id) { content(of: version) }
                say("stored \(id)")
            }
        }
    }
}
