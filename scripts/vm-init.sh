#!/busybox sh
# shellcheck shell=dash
# The first process of `cargo xtask test --vm`: mounts the host's files, and runs the tests.
set -eu

/busybox mkdir -p /bin /host /guest
/busybox --install -s /bin
export PATH=/bin
{ read -r sources; read -r target; read -r tools; read -r tests; read -r filter; } </settings
for module in /*.ko; do insmod "$module"; done

mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount --bind /host /guest
mount -t proc proc /guest/proc
mount -t sysfs sysfs /guest/sys
mount -t devtmpfs devtmpfs /guest/dev
mkdir -p /guest/dev/shm
for folder in tmp var/tmp run dev/shm; do mount -t tmpfs tmpfs "/guest/$folder"; done
# These may lie in one of those.
for folder in "$sources" "$target" "$tools"; do
    mkdir -p "/guest$folder"
    mount --bind "/host$folder" "/guest$folder"
done
cp /busybox /guest/run/busybox
ip link set lo up

export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp AJAXTRACE_TOOLS="$tools"
# shellcheck disable=SC2016 # The guest's shell expands these.
exec /busybox switch_root /guest /bin/sh -c \
    'uname -sr; "$0" --test-threads=1 "$1"; echo "The tests ended with $?"; /run/busybox poweroff -f' \
    "$tests" "$filter"
