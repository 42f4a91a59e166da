import FATSupport
import Foundation
import TestSupport
import Testing

@testable import FATAutomount

struct ConfigurationTests {
    private static let sample = """
        root = /srv/my sticks
        options = flush,uid=7
        [label MY #1]
        options = ro
        run = echo "$A" 'b'; true # c
        [serial 1234-ABCD]
        exclude = yes
        """

    private func parse(_ text: String) throws(VolumeError) -> Configuration {
        try ConfigurationParser.parse(Array(text.utf8))
    }

    @Test func `A serial counts for more than a label, and a label for more than the rest`() throws {
        let configuration = try parse(
            """
            [serial 1234-ABCD]
            options = rw
            run =
            [label Camera]
            options = ro
            exclude = no
            root = /cards
            [all]
            options = flush
            exclude = yes
            run = beep
            """)
        #expect(
            configuration.settings(label: "OTHER", serial: "0000-0000")
                == .init(options: ["flush"], command: "beep", isExcluded: true))
        #expect(
            configuration.settings(label: "camera", serial: "1234-ABCD")
                == .init(root: "/cards", options: ["flush", "ro", "rw"], command: "", isExcluded: false))
        #expect(configuration.roots == ["/media", "/cards"])
    }

    @Test func `Values keep their spaces, and commands their quotes and semicolons`() throws {
        #expect(
            try parse(Self.sample).settings(label: "MY #1")
                == .init(
                    root: "/srv/my sticks", options: ["flush", "uid=7", "ro"], command: #"echo "$A" 'b'; true # c"#))
        #expect(try parse(#"run = "/my tool" "$A""#).settings().command == #""/my tool" "$A""#)
    }

    @Test(arguments: [
        ("\n", "\r\n"), ("\n", "\r"), ("root", "\u{FEFF}root"), ("\n", " \t\n\n  "), (" = ", "="), (" = ", ": "),
        (" = ", "\u{A0}=\u{A0}"), ("\n", "\n# [x\n; y =\n"), ("options", "OPTIONS"), ("label MY", "Label = my"),
        ("MY #1]", "\"MY #1\" ] # [note]"), ("serial 1234-ABCD", "UUID=1234abcd"), ("yes", "True ; note"),
        ("flush,uid=7", "Flush , uid = 7, # note"), (",uid", "\noptions = uid"),
        ("/srv/my sticks", "'/srv//my sticks/'"),
        ("/srv/my sticks", "“/srv/my sticks”  # note"), ("root", "[ALL]\nroot"),
    ])
    func `Other ways to type the file mean the same`(plain: String, typed: String) throws {
        #expect(try parse(Self.sample.replacing(plain, with: typed)) == parse(Self.sample))
    }

    @Test(arguments: [String.Encoding.utf16LittleEndian, .utf16BigEndian], ["\u{FEFF}", "", "# A remark\n"])
    func `A file saved as UTF-16 is refused for that`(encoding: String.Encoding, start: String) throws {
        let bytes = try #require((start + Self.sample).data(using: encoding))
        let error = #expect(throws: VolumeError.self) { try ConfigurationParser.parse(Array(bytes)) }
        #expect(error?.context.contains("UTF-16") == true && error?.remedy == "Save the file as UTF-8.")
    }

    @Test func `What is shown reads back as the same settings`() throws {
        #expect(try parse(parse(Self.sample).description) == parse(Self.sample))
    }

    @Test(arguments: [
        ("optoins = ro", "Did you mean 'options'?"), ("ro", "KEY = VALUE"), ("root = media", "full path"),
        ("root = /", "full path"), ("exclude = maybe", "yes or no"), ("options = uid=", "uid= takes"),
        ("options = flsh", "Did you mean 'flush'?"), ("options = ro,suid", "always nosuid"), ("[label", "[label NAME]"),
        ("[PHOTOS]", "[label NAME]"), ("[label]", "[label NAME]"), ("[serial AA0001]", "1234-ABCD"),
        ("run = b", "already has another value"), ("root = /\u{FFFD}", "UTF-8"), ("\u{1B}[2J", #"\u{1b}[2J"#),
    ])
    func `An error names its line and the remedy`(line: String, remedy: String) {
        let error = #expect(throws: VolumeError.self) { try parse("run = a\r\n\r\n\(line)\r\n") }
        #expect(error?.context.hasPrefix("line 3: ") == true)
        #expect(error?.description.contains(remedy) == true, "\(String(describing: error))")
    }

    @Test func `A file is named in its errors, and one that was asked for must exist`() throws {
        let scratch = try Scratch()
        try scratch.sh("echo nonsense >bad; touch empty")
        #expect(try Configuration(contentsOf: scratch["empty"]).settings().folder == "/media")
        for path in [scratch["bad"], scratch["missing"], scratch.path] {
            let error = #expect(throws: VolumeError.self) { try Configuration(contentsOf: path) }
            #expect(error?.context.contains(path) == true)
        }
    }
}
