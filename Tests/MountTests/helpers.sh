# shellcheck shell=bash
# What the scripts of the mount tests are written in. They run in a scratch folder, under `set -e`, where the volume
# is v.img, $volume is the path to mount it by, and m is the mount point.
# shellcheck disable=SC2034  # The scripts read these variables.

set -E
trap 'echo "failed: ${BASH_COMMAND:0:60}, at lines $LINENO ${BASH_LINENO[*]}" >&2' ERR
trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT
umask 022
export TZ=UTC MTOOLS_SKIP_CHECK=1
volume=v.img

# same EXPECTED ACTUAL
same() {
    [[ $1 == "$2" ]] && return
    printf 'expected: %s\n     got: %s\n' "$1" "$2" >&2
    return 1
}

# holds TEXT PART
holds() {
    [[ $1 == *"$2"* ]] && return
    printf 'expected to find: %s\n              in: %s\n' "$2" "$1" >&2
    return 1
}

# fails PART COMMAND...: the command fails, and PART is in what it says, which is left in $said.
fails() {
    if said=$(trap - ERR && "${@:2}" 2>&1); then
        echo "should have failed: ${*:2}" >&2
        return 1
    fi
    holds "$said" "$1"
}

# refused PART ARGUMENT...: swiftfat fails with one line.
refused() {
    fails "$1" swiftfat "${@:2}"
    same "swiftfat: " "${said:0:10}"
    same "$said" "${said%%$'\n'*}"
}

# eventually COMMAND...
eventually() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.02
    done
}

# make_volume FORMAT [SIZE [MKFS OPTION...]]: formats v.img, as it is if it exists, with the distribution's tools.
make_volume() {
    local -A sizes=([fat12]=12M [fat16]=64M [fat32]=64M [exfat]=64M)
    truncate -s "${2:-${sizes[$1]}}" v.img
    if [[ $1 == exfat ]]; then mkfs.exfat "${@:3}" v.img; else mkfs.vfat -F "${1#fat}" "${@:3}" v.img; fi >/dev/null
}

# attach [LOSETUP OPTION...]: from now on the volume is a block device.
attach() { volume=$(losetup --find --show "$@" v.img | tee -a devices); }

# up [OPTION...]
up() { swiftfat mount "$volume" m "$@"; }

# up_in_foreground [OPTION...]: the driver's process is $driver, and its messages go to the file `log`.
up_in_foreground() {
    swiftfat mount -f "$volume" m "$@" 2>log &
    driver=$!
    eventually is_mounted
    stat m >/dev/null
}

# The process of the broker of a driver in the foreground.
broker() { grep -lx "PPid:.$driver" /proc/[0-9]*/status 2>/dev/null | cut -d/ -f3 || true; }

# Unmounts, and has fsck judge the volume.
down() {
    swiftfat unmount m
    sound v.img
}

remount() {
    down
    up "$@"
}

# apart SCRIPT: runs it in a further mount namespace.
apart() { unshare --mount bash -euc "$1"; }

is_mounted() { grep -qF " $PWD/m " /proc/self/mountinfo; }
is_unmounted() { ! is_mounted; }
is_settled() { [[ $(field safeToRemove status m) == true ]]; }
has_ended() { ! grep -qs "^State:.[^Z]" "/proc/$1/status"; }
has_size() { (($(stat -c %s "$1" 2>/dev/null || echo 0) >= $2)); }

# sound [IMAGE]: both checkers can complain and still exit 0, and fsck.exfat does not look at the dirty flag.
sound() {
    local image=${1:-v.img} checker=fsck.vfat report
    if [[ $(head -c 8 "$image" | tail -c 5 | tr -d '\0') == EXFAT ]]; then
        checker=fsck.exfat
        same 0 $(($(peek 106 1 "$image") & 2))
    fi
    report=$($checker -n "$image" 2>&1) && (($(wc -l <<<"$report") == 2)) && return
    echo "$report" >&2
    return 1
}

# field NAME ARGUMENT...: one value from a command's JSON.
field() { swiftfat "${@:2}" --json | sed -n "s/^ *\"$1\" *: *\"\?\([^\"]*[^\",]\|\)\"\?,\?$/\1/p"; }

# peek OFFSET WIDTH [IMAGE]: a little-endian number.
peek() { od -An "-tu$2" -j "$1" -N "$2" "${3:-v.img}" | tr -d ' '; }

# poke OFFSET BYTES: the bytes are written as for printf.
poke() { printf '%b' "$2" | dd of=v.img bs=1 seek="$1" conv=notrunc status=none; }

# offset_of PATTERN: where the bytes first occur in the image.
offset_of() { LC_ALL=C grep -obUaP -m1 "$1" v.img | LC_ALL=C sed -n '1s/:.*//p'; }

noise() { head -c "$1" /dev/urandom; }
names() { find "$1" -mindepth 1 -maxdepth 1 -printf '%f\n' | LC_ALL=C sort | paste -sd ' '; }
free_clusters() { stat -f -c %f m; }
has_free_clusters() { (($(free_clusters) == $1)); }
kibibytes_stored() { du -k v.img | cut -f1; }

# A small tree, in the folder `tree`, with names of every kind and sizes on the edges of sectors and clusters.
make_tree() {
    mkdir -p "tree/A Folder/inner/deep" tree/empty
    local size name
    for size in 0 1 511 512 513 4096 32769 1500000; do noise $size >"tree/A Folder/size $size.bin"; done
    for name in lower.txt UPPER.TXT MiXed.Txt .hidden a.b.c "thirteen.char" "Grüße, 世界.txt" "$(printf 'n%.0s' {1..200})"; do
        echo "$name" >"tree/A Folder/inner/$name"
    done
}

# Runs Python from standard input, for the system calls that no command makes.
calls() {
    python3 -c '
import ctypes, errno, fcntl, mmap, os, struct, sys

def fails(code, call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        assert error.errno == code, error
    else:
        raise AssertionError("it succeeded")

def rename(old, new, flags):
    if ctypes.CDLL(None, use_errno=True).renameat2(-100, old.encode(), -100, new.encode(), flags):
        raise OSError(ctypes.get_errno(), "renameat2")

exec(sys.stdin.read())' "$@"
}
