import SwiftFATCore

extension Option {
    static let codePage = Self(
        name: "codepage", value: ("N", .number), help: "The character set of FAT labels and short names (default: 437)")
}

extension Invocation {
    /// What SOURCE and `--partition` describe.
    var medium: Medium { .path(self[.source], partition: partition) }

    var volumeOptions: Volume.Options {
        var options = Volume.Options(log: Terminal.report)
        options.codePage = number(of: .codePage) ?? options.codePage
        return options
    }
}
