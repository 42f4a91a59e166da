import FATFormat
import FATSupport

extension LiveVolume {
    /// Gives each of two names what the other has. After a cut they are swapped or not, and both are there.
    ///
    /// Returns the two stored names, each with the node that it had before.
    @discardableResult
    package func exchange(
        _ name: FileName, in folder: NodeID, with otherName: FileName, in otherFolder: NodeID
    ) throws(VolumeError) -> (FolderEntry, FolderEntry) {
        try runner.traced(.exchange, folder, name) { () throws(VolumeError) in
            try runner.changingAlone { () throws(Halt) in
                try tree.exchange(name, in: tree.nodes.node(folder), with: otherName, in: tree.nodes.node(otherFolder))
            }
        }
    }
}
