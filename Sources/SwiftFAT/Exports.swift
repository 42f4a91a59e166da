// The types of lower modules that are part of this library's promise. Nothing else of theirs is.
@_exported import struct Accessories.Accessory
@_exported import enum Accessories.AccessoryEvent
@_exported import struct Accessories.AccessoryProtocol
@_exported import struct Accessories.Battery
@_exported import struct Engine.FileAttributes
@_exported import struct Engine.Timestamp
@_exported import struct Engine.TraceRecord
@_exported import enum Engine.VolumeFormat
@_exported import protocol Storage.BlockDevice
@_exported import struct Storage.VolumeError
