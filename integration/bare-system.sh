#!/usr/bin/env bash
# Checks toolchains/packages.kdl against a Debian 12 that has only Rust and micromamba: runs the README's two commands
# there, on the last commit, and prints how long each took. Needs root and debootstrap.
#
#     integration/bare-system.sh EMPTY_FOLDER
set -euo pipefail
system=$(realpath "${1:?name a folder for the new system}")
cd "$(dirname "$0")/.."

# Rust cannot link without gcc, or reach its registry without certificates.
debootstrap --variant=minbase --include=ca-certificates,gcc,libc6-dev bookworm "$system"
cp -a "$(rustc --print sysroot)" "$system/opt/rust"
cp "$(command -v micromamba)" "$system/usr/bin/"
cp /etc/hosts "$system/etc/"
cp -a /usr/local/share/ca-certificates "$system/usr/local/share/"
chroot "$system" update-ca-certificates
mkdir "$system/checkout"
git archive HEAD | tar -x -C "$system/checkout"

inside() {
    # The mounts belong to a namespace of their own, and go with it. Under `chroot`, bubblewrap could not start.
    # shellcheck disable=SC2016
    unshare --mount sh -ec 'mount --bind "$1" "$1"; mount -t proc proc "$1/proc"; mount --rbind /dev "$1/dev"
        cd "$1"; shift; pivot_root . mnt; hash -r; umount --lazy /mnt; exec "$@"' sh "$system" \
        env -i --chdir=/checkout HOME=/root PATH=/opt/rust/bin:/usr/sbin:/usr/bin:/sbin:/bin \
        NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt "$@"
}
time inside cargo run --release -- build --install-missing
time inside integration/test.sh
