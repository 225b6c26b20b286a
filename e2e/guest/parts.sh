# shellcheck shell=bash disable=SC2034 # The scripts that source this use the variables.
# Says where build and boot find what "scripts/install-tools node" fetched.

sources=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
repository=$(cd "$sources/../.." && pwd)
parts=$repository/.tools/node
guest=$parts/guest
busybox=$parts/debian/busybox/bin/busybox

# QEMU and mke2fs are unpacked here with all their libraries. "${loader[@]}" PROGRAM runs one of
# them on those libraries. Unlike LD_LIBRARY_PATH, that does not pass to the program's children.
host=$parts/debian/host
loader=("$host/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2" --library-path "$host/lib/x86_64-linux-gnu")

fail() {
  echo "$*" >&2
  exit 1
}
