/// A microcontroller board that poses as a stick.
package enum Board: String, CaseIterable, Codable, Sendable {
    /// A debug probe that programs its target with a file's sectors as they arrive.
    case daplink
    /// A boot loader that picks UF2 blocks out of the sectors, and restarts when it has them all.
    case uf2
    /// A real volume, whose program restarts soon after any write.
    case circuitpython

    /// Whether a volume is to be treated as a board.
    package enum Choice: Equatable, Sendable {
        case never
        /// By the vendor and model that its disk reports, or by CircuitPython's file.
        case recognised(identity: String = "")
        case always(Board)
    }

    package var title: String {
        switch self {
        case .daplink: "DAPLink"
        case .uf2: "UF2"
        case .circuitpython: "CircuitPython"
        }
    }

    /// Its volume is made up, and what is copied to it is firmware.
    package var takesFirmware: Bool { self != .circuitpython }
}
