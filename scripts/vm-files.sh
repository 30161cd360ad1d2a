#!/bin/sh
# Installs what the tests in a VM need, and prints the folder that has it. It needs an
# amd64 Debian 12, and root only if qemu or another tool is missing.
#
#   scripts/vm-files.sh [6.12|6.1]
#
#   vmlinuz, modules/   Debian's Linux of that version; the modules sort in the order of loading
#   plugins/            CNI plugins, from conda-forge
#   runsc               gVisor, from Debian
#   nft/                the command nft, from Debian, with the libraries that it needs
#   cnitool             a runtime on the libcni of go.newest.mod, which loads drop-ins
set -eu
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin

kernel=${1:-6.12}
modules="virtio_pci virtio_net veth bridge macvlan ipvlan tun ifb dummy 8021q sch_ingress sch_tbf cls_bpf cls_u32 cls_matchall act_mirred"
modules="$modules crc32c_generic nf_tables nft_chain_nat nft_nat nft_redir"
plugins="bridge ptp macvlan ipvlan bandwidth host-local static"
plugins_version=1.3.0
libcni_version=$(awk '$1 == "github.com/containernetworking/cni" {print $2}' go.newest.mod)
contents=$(echo "$modules $plugins $plugins_version $libcni_version runsc nft" | cksum | cut -d' ' -f1)
folder=${XDG_CACHE_HOME:-$HOME/.cache}/podenroll/vm-$kernel-$contents

say() { echo "vm-files: $*" >&2; }
die() {
	say "$*"
	exit 2
}
on_path() { command -v "$1" >/dev/null; }

install_tools() {
	missing=
	for pair in qemu-system-x86_64:qemu-system-x86 busybox:busybox-static cpio:cpio depmod:kmod xz:xz-utils nft:nftables; do
		on_path "${pair%:*}" || missing="$missing ${pair#*:}"
	done
	[ -n "$missing" ] || return 0
	say "installing$missing"
	apt-get -qq update
	# shellcheck disable=SC2086 # a list of words
	DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends $missing
}

newest_kernel() {
	apt-cache search --names-only "^linux-image-${kernel}[.][0-9]+(-[0-9]+|[+]deb12)-cloud-amd64\$" | cut -d' ' -f1 | sort -V | tail -n 1
}
download_kernel() { (cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$(newest_kernel)"); }

fetch_kernel() {
	# The lists of packages may be missing, or name a file that has been withdrawn.
	download_kernel 2>/dev/null || { apt-get -qq update && download_kernel; } || die "apt cannot fetch Debian 12's Linux $kernel"
	dpkg-deb -x "$work"/*.deb "$work/kernel"
	release=$(ls "$work/kernel/lib/modules")
	depmod -b "$work/kernel" "$release"
	# shellcheck disable=SC2086 # a list of words
	modprobe -d "$work/kernel" -S "$release" --show-depends --all $modules >"$work/needed"
	# The emulated processor lacks what crc32c-intel needs.
	awk '$1 == "insmod" && !/crc32c-intel/ && !seen[$2]++ {print NR + 100, $2}' "$work/needed" | while read -r place module; do
		xz --decompress --force --stdout "$module" >"$work/vm/modules/$place.ko"
	done
	mv "$work"/kernel/boot/vmlinuz-* "$work/vm/vmlinuz"
}

fetch_runsc() {
	(cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download runsc) || die "apt cannot fetch runsc"
	dpkg-deb -x "$work"/runsc_*.deb "$work/runsc"
	mv "$work/runsc/usr/bin/runsc" "$work/vm"
}

# The guest has no C library, so nft is started by a copy of this machine's loader.
copy_nft() {
	mkdir -p "$work/vm/nft/nft.d"
	# shellcheck disable=SC2046 # a list of paths
	cp -L "$(command -v nft)" $(ldd "$(command -v nft)" | grep -o '/[^ ]*') "$work/vm/nft/nft.d"
	printf '%s\n' '#!/bin/sh' 'exec /bin/nft.d/ld-linux-x86-64.so.2 --library-path /bin/nft.d /bin/nft.d/nft "$@"' >"$work/vm/nft/nft"
	chmod +x "$work/vm/nft/nft"
}

fetch_plugins() {
	on_path micromamba || die "micromamba is needed to fetch the CNI plugins"
	micromamba create --quiet --yes --prefix "$work/conda" --override-channels --channel conda-forge "cni-plugins=$plugins_version"
	for plugin in $plugins; do
		cp "$work/conda/lib/cni/$plugin" "$work/vm/plugins"
	done
}

on_path apt-get && [ "$(uname -m)" = x86_64 ] || die "the VM needs an amd64 Debian"
install_tools >&2
if [ ! -d "$folder" ]; then
	say "installing Linux $kernel, runsc, nft, CNI plugins and cnitool in $folder"
	mkdir -p "$(dirname "$folder")"
	work=$(mktemp -d "$folder.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	mkdir -p "$work/vm/modules" "$work/vm/plugins"
	fetch_kernel >&2
	fetch_runsc >&2
	copy_nft >&2
	fetch_plugins >&2
	GOBIN=$work/vm GOFLAGS='' GOTOOLCHAIN='' GOEXPERIMENT='' go install "github.com/containernetworking/cni/cnitool@$libcni_version"
	mv "$work/vm" "$folder"
fi
echo "$folder"
