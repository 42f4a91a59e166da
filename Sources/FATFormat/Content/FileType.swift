import FATSupport

/// The kinds of file that can be told by their first bytes. Those that share a container are one kind.
package enum FileType: CaseIterable, Sendable {
    case jpeg, png, gif, tiff, isoMedia, riff, matroska, ogg, flac, pdf, zip, gzip, text

    /// What stands at which offset.
    private typealias Signature = (offset: Int, bytes: [UInt8])

    private static let byExtension = Dictionary(
        uniqueKeysWithValues: allCases.flatMap { type in type.traits.suffixes.split(separator: " ").map { ($0, type) } }
    )
    private static let allSignatures = allCases.flatMap { type in type.traits.signatures.map { (type, $0, $1) } }

    /// Each of its variants has a signature of its own.
    private var traits: (suffixes: String, signatures: [Signature]) {
        func at(_ offset: Int, _ texts: String...) -> [Signature] { texts.map { (offset, Array($0.utf8)) } }
        return switch self {
        case .jpeg: ("jpg jpeg jpe mpo thm", [(0, [0xFF, 0xD8, 0xFF])])
        case .png: ("png", [(0, [0x89] + "PNG\r\n".utf8)])
        case .gif: ("gif", at(0, "GIF87a", "GIF89a"))
        case .tiff: ("tif tiff dng cr2 nef nrw arw pef srw orf rw2", at(0, "II*\0", "MM\0*", "IIRO", "IIU\0"))
        case .isoMedia: ("mp4 m4v m4a mov 3gp lrv heic heif hif avif cr3", at(4, "ftyp", "moov", "mdat"))
        case .riff: ("avi wav webp", at(0, "RIFF", "RF64"))
        case .matroska: ("mkv webm", [(0, [0x1A, 0x45, 0xDF, 0xA3])])
        case .ogg: ("ogg oga ogv opus", at(0, "OggS\0\u{2}"))
        case .flac: ("flac", at(0, "fLaC"))
        case .pdf: ("pdf", at(0, "%PDF-"))
        case .zip: ("zip docx xlsx pptx odt ods odp epub jar apk", at(0, "PK\u{3}\u{4}", "PK\u{5}\u{6}"))
        case .gzip: ("gz tgz", [(0, [0x1F, 0x8B, 0x08])])
        case .text: ("txt csv log md json xml xmp gpx html ini", [])
        }
    }

    /// As in "a JPEG file".
    package var title: String {
        switch self {
        case .isoMedia: "an MP4, MOV or HEIF file"
        case .riff: "an AVI, WAV or WebP file"
        case .tiff: "a TIFF or raw picture"
        case .matroska: "a Matroska file"
        case .ogg: "an Ogg file"
        case .gzip, .text: "a \(self) file"
        default: "a \("\(self)".uppercased()) file"
        }
    }

    /// What a name's extension promises.
    package init?(named name: FileName) {
        guard let dot = name.units.suffix(5).lastIndex(of: FileName.dot),
            let type = Self.byExtension[String(decoding: name.units[(dot + 1)...], as: UTF16.self).lowercased()[...]]
        else { return nil }
        self = type
    }

    /// The kind whose signature `head` starts with. Text has none.
    package init?(signatureIn head: [UInt8]) {
        guard let match = Self.allSignatures.first(where: { head.dropFirst($0.1).starts(with: $0.2) }) else {
            return nil
        }
        self = match.0
    }

    /// The same for a place in the middle of a file. Those are many, so only signatures count that chance all but
    /// never makes.
    package init?(unmistakablyAt bytes: UnsafeRawBufferPointer) {
        func has(_ text: String, at offset: Int) -> Bool { bytes.dropFirst(offset).starts(with: text.utf8) }
        switch bytes.first {
        case 0xFF where has("JFIF", at: 6) || has("Exif", at: 6): self = .jpeg
        case 0x89 where has("PNG\r\n", at: 1): self = .png
        case 0x00 where has("ftyp", at: 4): self = .isoMedia
        case 0x25 where has("%PDF-1", at: 0): self = .pdf
        case 0x52 where has("RIFF", at: 0) && (has("AVI ", at: 8) || has("WAVE", at: 8)): self = .riff
        default: return nil
        }
    }

    package func starts(_ head: [UInt8]) -> Bool {
        guard self == .text else { return Self(signatureIn: head) == self }
        return head.starts(with: [0xFF, 0xFE]) || head.starts(with: [0xFE, 0xFF])
            || head.allSatisfy { $0 >= 0x20 || (0x08...0x0D).contains($0) || $0 == 0x1A || $0 == 0x1B }
    }

    /// So many of a file's last bytes are enough for ``ends(_:)``.
    package static let tailSize = 1024

    /// Whether a file of this kind may end so. Nil if it may end in any way.
    package func ends(_ tail: [UInt8]) -> Bool? {
        func ends(with bytes: some Collection<UInt8>) -> Bool {
            // Cameras pad their files.
            let end = tail.lastIndex { $0 != 0 && $0 != 0xFF } ?? -1
            return tail.prefix(end + 1).suffix(bytes.count).elementsEqual(bytes)
        }
        return switch self {
        // Samsung's cameras add a trailer of their own.
        case .jpeg: ends(with: [0xFF, 0xD9]) || ends(with: "SEFT".utf8)
        case .png: ends(with: "IEND".utf8 + [0xAE, 0x42, 0x60, 0x82])
        case .pdf: tail.indices.contains { tail[$0...].starts(with: "%%EOF".utf8) }
        case .zip: tail.indices.contains { tail[$0...].starts(with: "PK\u{5}\u{6}".utf8) }
        default: nil
        }
    }

    /// Whether a whole file ends as its kind must. Nil if there is no telling. `read` gives a range of its bytes.
    package func endsRight(at size: Int, tail: [UInt8], read: (Range<Int>) -> [UInt8]?) -> Bool? {
        guard let isRight = ends(tail) else { return partsAddUp(to: size, read: read) }
        guard !isRight, self == .jpeg else { return isRight }
        // Some cameras pad a picture to a round size.
        if tail.last == 0 || tail.last == 0xFF, read(max(size - 256 * kibibyte, 0)..<size).flatMap(ends) == true {
            return true
        }
        // A motion photo has a film after the picture, whose length its XMP states.
        let fields = (read(0..<min(size, 128 * kibibyte)) ?? []).split(separator: UInt8(ascii: "\""))
        return Swift.zip(fields, fields.dropFirst()).lazy.filter { key, _ in
            ["MicroVideoOffset=", "Item:Length="].contains { key.suffix($0.utf8.count).elementsEqual($0.utf8) }
        }.prefix(8).contains { _, value in
            guard let length = Int(String(decoding: value, as: UTF8.self)), length >= 16, length < size else {
                return false
            }
            return Self.isoMedia.partsAddUp(to: length) {
                read(Range(start: size - length + $0.lowerBound, count: $0.count))
            } == true
        }
    }

    /// Whether the parts of a film or a recording, each of which states its length, add up to `size`. Nil for other
    /// kinds, and if there is no telling. `read` gives a range of the file's bytes.
    package func partsAddUp(to size: Int, read: (Range<Int>) -> [UInt8]?) -> Bool? {
        guard self == .isoMedia || self == .riff else { return nil }
        var offset = 0
        for _ in 0..<64 {
            guard size - offset >= 8 else { return size == offset }
            guard var header = read(offset..<min(offset + 16, size)), !header.starts(with: "RF64".utf8) else {
                return nil
            }
            header += [UInt8](zeros: 16 - header.count)
            guard header[self == .riff ? 0..<4 : 4..<8].allSatisfy({ $0 >= 0x20 }) else { return false }
            var length = Int(header[at: 0, as: UInt32.self].byteSwapped)
            if self == .riff {
                length = 8 + Int(header[at: 4, as: UInt32.self])
                if length % 2 == 1, length < size - offset { length += 1 }
            } else if length <= 1 {
                // It reaches to the end, wherever that is; or its length takes 64 bits.
                guard length == 1 else { return nil }
                length = Int(clamping: header[at: 8, as: UInt64.self].byteSwapped)
            }
            guard length >= 8, length <= size - offset else { return false }
            offset += length
        }
        return nil
    }
}

extension [UInt8] {
    /// Whether it reads as a medium does that was never written, or has been erased.
    package var isBlank: Bool { [0x00, 0xFF, 0xF6].contains(first ?? 1) && allSatisfy { $0 == self[0] } }
}
