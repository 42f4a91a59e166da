@_exported import SwiftFATCore

@_exported import enum FATUdev.AccessoryEvent
