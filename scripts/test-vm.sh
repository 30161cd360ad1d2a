#!/bin/sh
# Runs the kernel tests on another kernel, under qemu: by default on Debian 12's
# 6.1, which has no TCX. It needs no root, and installs nothing.
#
#   scripts/test-vm.sh [TEST FLAGS]      such as -test.v -test.run=TakeOver
#
#   KERNEL_DEB  a linux-image package file (default: fetched with apt-get download)
#   PACKAGES    the Go packages to test (default: ./backend/kernel ./test/kernel)
#   ACCEL       qemu's accelerator (default: tcg, which works everywhere)
set -eu
cd "$(dirname "$0")/.."

die() {
	echo "test-vm: $*" >&2
	exit 2
}

for tool in qemu-system-x86_64 busybox cpio dpkg-deb; do
	command -v "$tool" >/dev/null ||
		die "$tool is missing: apt-get install qemu-system-x86 busybox-static cpio"
done
busybox=$(command -v busybox)
if ldd "$busybox" >/dev/null 2>&1; then
	die "$busybox is not static: apt-get install busybox-static"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
root=$work/root
mkdir -p "$root/bin" "$root/modules" "$root/src" "$work/kernel"

if [ -z "${KERNEL_DEB:-}" ]; then
	package=$(apt-cache search --names-only '^linux-image-6\.1\.0-[0-9]+-cloud-amd64$' | cut -d' ' -f1 | sort -V | tail -n 1)
	[ -n "$package" ] || die "apt knows no 6.1 kernel: run apt-get update on Debian 12, or set KERNEL_DEB"
	(cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package")
	KERNEL_DEB=$(echo "$work"/*.deb)
fi
dpkg-deb -x "$KERNEL_DEB" "$work/kernel"

# None of these needs another module.
for module in veth macvlan sch_ingress cls_bpf cls_u32; do
	find "$work/kernel" -name "$module.ko*" -exec cp {} "$root/modules" \;
done
cp "$busybox" "$root/bin/busybox"
cp -R scenarios "$root/src"

for package in ${PACKAGES:-./backend/kernel ./test/kernel}; do
	mkdir -p "$root/src/$package"
	CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go test -c -o "$root/src/$package/test" "$package"
	if [ -d "$package/testdata" ]; then
		cp -R "$package/testdata" "$root/src/$package"
	fi
	echo "$package" >>"$root/packages"
done
# The guest has no Go to build the command with.
printf '%s\n' -test.timeout=1h -test.skip=TestReplayCommand "$@" >"$root/flags"

# Mounts cannot be made private on the initial file system, so the tests get a
# tmpfs for a root.
cat >"$root/init" <<'INIT'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir /new
mount -t tmpfs tmpfs /new
mv /modules /src /packages /flags /tests /new
cp -a /bin /new
exec switch_root /new /tests
INIT
cat >"$root/tests" <<'TESTS'
#!/bin/sh
export PATH=/bin CI=true
mkdir /proc /sys /dev /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
for module in /modules/*; do insmod "$module"; done
while read -r flag; do set -- "$@" "$flag"; done </flags
verdict=passed
for package in $(cat /packages); do
	echo "$package on Linux $(uname -r)"
	(cd "/src/$package" && ./test "$@") || verdict=failed
done
echo "test-vm: $verdict"
poweroff -f
TESTS
chmod +x "$root/init" "$root/tests"
(cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initrd"

qemu-system-x86_64 -accel "${ACCEL:-tcg}" -smp 2 -m 3G -nic none -display none -monitor none -serial stdio -no-reboot \
	-kernel "$work"/kernel/boot/vmlinuz-* -initrd "$work/initrd" \
	-append 'console=ttyS0 loglevel=3 panic=-1 mitigations=off' </dev/null | tee "$work/log"
grep -q '^test-vm: passed' "$work/log"
