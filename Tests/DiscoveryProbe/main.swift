import FATSupport
import FATUdev
import Glibc

// Prints what discovery sees. umockdev can only deceive a process from its start, so the tests run this one.

func show(_ fields: Any?...) {
    print(fields.map { "\($0 ?? "-")".printable }.joined(separator: "|"))
    fflush(nil)
}

let arguments = Array(CommandLine.arguments.dropFirst())
switch arguments.first {
case "property":
    show(try Udev().device(atNode: arguments[1])[arguments[2]])
case "follow":
    let monitor = try AccessoryMonitor()
    let stopper = try SystemThread(name: "stopper") {
        var byte: UInt8 = 0
        read(STDIN_FILENO, &byte, 1)
        monitor.stop()
    }
    show("started", monitor.initial.count)
    while let event = try monitor.next() {
        switch event {
        case .arrived(let item), .removed(let item), .cardInserted(let item), .cardRemoved(let item),
            .changed(let item):
            show(Mirror(reflecting: event).children.first?.label, item.node, item.volumes.first?.label)
        }
    }
    stopper.join()
    show("stopped")
default:
    for item in try Udev().accessories() {
        show(item.node, item.protocol, item.name, item.manufacturer, item.model, item.serialNumber, item.size)
        for volume in item.volumes {
            show("", volume.node, volume.partition, volume.size, volume.fileSystem, volume.label, volume.uuid)
        }
    }
}
