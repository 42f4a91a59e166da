/// What the owner of a volume should hear of without reading a log. It carries nothing that came from the disk.
package enum Trouble: String, CaseIterable, Sendable {
    /// Changes were accepted, and did not reach the device.
    case lostChanges
    case needsRepair
    case readOnlyUntilRepaired
    case writeProtected
    /// For any other reason.
    case readOnly
    case notMounted
}
