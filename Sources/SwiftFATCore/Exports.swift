// The types of lower modules that are part of this library's promise. Nothing else of theirs is.
@_exported import struct FATDisk.Accessory
@_exported import struct FATDisk.AccessoryProtocol
@_exported import protocol FATDisk.BlockDevice
@_exported import struct FATEngine.TraceRecord
@_exported import struct FATFormat.FileAttributes
@_exported import enum FATFormat.VolumeFormat
@_exported import struct FATLink.Battery
@_exported import struct FATSupport.Timestamp
@_exported import struct FATSupport.VolumeError
@_exported import struct FATUpkeep.CheckReport
@_exported import struct FATUpkeep.DeletedFile
@_exported import struct FATUpkeep.RecordOrder
@_exported import struct FATUpkeep.ReshapeReport
@_exported import struct FATUpkeep.TestReport
