import Testing

extension Trait where Self == ConditionTrait {
    fileprivate static var needsOptimizing: Self {
        #if DEBUG
            .disabled("needs `Scripts/test -c release -Xswiftc -enable-testing`")
        #else
            .enabled(if: true)
        #endif
    }
}

/// How many allocations each further small file takes. `Scripts/bench --groups counts` shows where they are made.
@Suite(.needsFuse, .needsRoot, .needsOptimizing) struct AllocationTests {
    /// Defines `at_most LIMIT JOB`. The job gets a folder of files, and runs swiftfat as `counted` where that is to count.
    private let counting = #"""
        cc -shared -fPIC -o counter.so "${HELPERS%/*}/count_allocations.c"
        for count in 200 1200; do
            mkdir -p $count/album; (cd $count/album; seq -f 'Holiday photo %07g.jpg' $count | xargs -d '\n' touch)
        done
        counted() { LD_PRELOAD=$PWD/counter.so swiftfat "$@"; }
        allocations() { head -c 8 /dev/zero >allocations; "$1" "$2" >/dev/null; peek 0 8 allocations; }
        at_most() {
            local more fewer
            fewer=$(allocations "$2" 200) more=$(allocations "$2" 1200)
            ((fewer > 0 && more - fewer <= 1000 * $1)) || { echo "$2: $fewer, and for 1,000 more files $more"; false; }
        }
        fresh() { swiftfat format "$volume" --force --type $format --cluster-size 512 "$@"; }
        on_mount() { counted mount "$volume" m; "$@"; swiftfat unmount m; }

        """#

    @Test(arguments: Medium.devices) func `On a mount, libfuse's requests included`(medium: Medium) throws {
        try play(
            on: medium,
            counting + #"""
                create() { fresh; on_mount cp -r "$1/album" m; }
                list() { fresh --from "$1"; on_mount ls -l m/album; }
                delete() { fresh --from "$1"; on_mount rm -r m/album; }
                at_most 8 create; at_most 1 list; at_most 7 delete
                """#)
    }

    @Test(arguments: Medium.images) func `On a mounted image, where each close is a commit`(medium: Medium) throws {
        try play(
            on: medium,
            counting + #"create() { fresh; on_mount cp -r "$1/album" m; }; at_most 28 create"#)
    }

    @Test func `A root of fixed size costs a file nothing more`() throws {
        try play(
            on: Medium(format: "fat16").sized("24M"),
            counting + #"put() { fresh; counted put v.img "$1/album" /; }; at_most 11 put"#)
    }

    @Test(arguments: Medium.images) func `With no mount`(medium: Medium) throws {
        try play(
            on: medium,
            counting + #"""
                put() { fresh; counted put v.img "$1/album" /; }
                list() { fresh --from "$1"; counted ls -R v.img; }
                get() { fresh --from "$1"; counted get v.img album "$(mktemp -dp .)"; }
                at_most 11 put; at_most 3 list; at_most 10 get
                """#)
    }
}
