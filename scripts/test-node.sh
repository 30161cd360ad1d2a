#!/bin/sh
# Runs test/node: a real kubelet, containerd and runc in a qemu VM, under software
# emulation. It needs an amd64 Debian 12. What it fetches and builds stays
# in the user's cache folder, as do the logs of the last run.
#
#   scripts/test-node.sh [TEST FLAGS]
#
#   -test.run=TestNode/cni             one gate: none, cni or nri
#   -test.run=TestNode/nri/PowerCut    one case
#   -keep=10m                          keep each node that long after its cases
#
#   KERNEL_DEB  a linux-image package file (default: fetched with apt-get download)
set -eu
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin

kubernetes_version=1.34.3
containerd_version=v2.2.10

cache=${XDG_CACHE_HOME:-$HOME/.cache}/podenroll/node
kubernetes=$cache/kubernetes-$kubernetes_version
containerd=$cache/containerd-$containerd_version
run=$cache/run

die() {
	echo "test-node: $*" >&2
	exit 2
}

check_tools() {
	for tool in qemu-system-x86_64 busybox cpio depmod mke2fs xz; do
		command -v "$tool" >/dev/null ||
			die "$tool is missing: apt-get install qemu-system-x86 busybox-static cpio kmod e2fsprogs xz-utils"
	done
	busybox=$(command -v busybox)
	if ldd "$busybox" >/dev/null 2>&1; then
		die "$busybox is not static: apt-get install busybox-static"
	fi
}

install_kubernetes() {
	[ ! -x "$kubernetes/bin/kubelet" ] || return 0
	command -v micromamba >/dev/null ||
		die "micromamba is missing: put the program from the mamba project's releases on PATH"
	echo "test-node: installing Kubernetes $kubernetes_version, etcd, runc and the CNI plugins in $kubernetes"
	micromamba create --quiet --yes --prefix "$kubernetes" --override-channels --channel conda-forge \
		"kubernetes-server=$kubernetes_version" "kubernetes-node=$kubernetes_version" \
		"kubernetes-client=$kubernetes_version" etcd runc cni-plugins >/dev/null
}

install_containerd() {
	for command in containerd containerd-shim-runc-v2 ctr; do
		[ ! -x "$containerd/$command" ] || continue
		echo "test-node: building $command $containerd_version in $containerd, which takes minutes"
		GOBIN=$containerd GOFLAGS='' CGO_ENABLED=0 go install -ldflags='-s -w' -tags no_btrfs,no_devmapper,no_zfs \
			"github.com/containerd/containerd/v2/cmd/$command@$containerd_version"
	done
}

fetch_kernel() {
	[ -z "${KERNEL_DEB:-}" ] || return 0
	KERNEL_DEB=$cache/linux-6.12.deb
	[ ! -f "$KERNEL_DEB" ] || return 0
	package=$(apt-cache search --names-only '^linux-image-6\.12\.[0-9]+\+deb12-cloud-amd64$' | cut -d' ' -f1 | sort -V | tail -n 1)
	[ -n "$package" ] || die "apt knows no 6.12 kernel: run apt-get update on Debian 12, or set KERNEL_DEB"
	(cd "$run" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package")
	mv "$run"/*.deb "$KERNEL_DEB"
}

# The initial file system has the modules, in the order in which they are loaded.
make_kernel_and_initrd() {
	unpacked=$run/unpacked
	dpkg-deb -x "$KERNEL_DEB" "$unpacked"
	release=$(ls "$unpacked/lib/modules")
	depmod -b "$unpacked" "$release"
	mkdir -p "$unpacked/initrd/bin" "$unpacked/initrd/modules"
	modprobe -d "$unpacked" -S "$release" --show-depends --all \
		virtio_pci virtio_blk virtio_net virtio_rng crc32c_generic ext4 overlay veth bridge sch_ingress cls_bpf >"$unpacked/needed"
	awk '$1 == "insmod" && !seen[$2]++ {print NR + 100, $2}' "$unpacked/needed" | while read -r place module; do
		xz --decompress --force --stdout "$module" >"$unpacked/initrd/modules/$place-$(basename "$module" .xz)"
	done
	cp "$busybox" "$unpacked/initrd/bin/busybox"
	cp test/node/testdata/init "$unpacked/initrd/init"
	(cd "$unpacked/initrd" && find . | cpio --quiet -o -H newc -R 0:0) >"$run/initrd"
	mv "$unpacked"/boot/vmlinuz-* "$run/vmlinuz"
	rm -rf "$unpacked"
}

# add_programs FOLDER PROGRAM... copies programs to the node, with their libraries.
add_programs() {
	folder=$run/root/$1
	shift
	install -D -t "$folder" "$@"
	ldd "$@" 2>/dev/null | awk '$2 == "=>" {print $3}' | while read -r library; do
		install -D -t "$run/root/lib/x86_64-linux-gnu" "$library"
	done
}

make_root() {
	cp -R test/node/testdata/root "$run/root"
	add_programs lib64 /lib64/ld-linux-x86-64.so.2
	add_programs bin "$busybox"
	add_programs usr/local/bin "$kubernetes/bin/kubelet" "$kubernetes/bin/runc" "$containerd"/* "$run/bin/guest"
	add_programs opt/cni/bin "$kubernetes/lib/cni/bridge" "$kubernetes/lib/cni/host-local" "$kubernetes/lib/cni/loopback"
}

build() {
	make --no-print-directory image-binary
	CGO_ENABLED=0 go build -ldflags='-s -w' -o "$run/bin/" ./test/node/internal/probe ./test/node/internal/guest
	go test -c -o "$run/bin/node.test" ./test/node
	for program in etcd kube-apiserver kube-controller-manager kube-scheduler kubectl; do
		ln -s "$kubernetes/bin/$program" "$run/bin/"
	done
}

check_tools
mkdir -p "$cache"
exec 9>"$cache/lock"
flock --nonblock 9 || die "another run is using $run"
rm -rf "$run"
mkdir -p "$run/bin"

install_kubernetes
install_containerd
fetch_kernel
build
make_kernel_and_initrd
make_root

cd test/node
PODENROLL_TEST_NODE=$run exec "$run/bin/node.test" -test.v -test.timeout=2h "$@"
