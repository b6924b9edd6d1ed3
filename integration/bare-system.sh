#!/usr/bin/env bash
# Makes a Debian that has only Rust and micromamba, and runs the README's two commands there, on the last commit. That
# shows whether toolchains/packages.kdl is whole. With `image`, it runs the steps of the image's Dockerfile instead.
# It prints how long each step took, and needs root and debootstrap.
#
#     integration/bare-system.sh EMPTY_FOLDER [bookworm|trixie] [readme|image]
set -euo pipefail
system=$(realpath "${1:?name a folder for the new system}")
release=${2:-bookworm}
steps=${3:-readme}
cd "$(dirname "$0")/.."

# Rust cannot link without gcc, or reach its registry without certificates.
debootstrap --variant=minbase --include=ca-certificates,gcc,libc6-dev "$release" "$system"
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
        env -i --chdir=/checkout HOME=/root PATH=/opt/rust/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
        NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt "$@"
}
if [[ $steps == image ]]; then
    time inside cargo install --locked --path . --root /usr/local
    time inside HANDHELD_TOOLS_DIR=/opt/handheld integration/release/toolchains.sh
    time inside HANDHELD_TOOLS_DIR=/opt/handheld handheld build --require-passed
else
    time inside cargo run -- build --install-missing
    time inside integration/test.sh
fi
