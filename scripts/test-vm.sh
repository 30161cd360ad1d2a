#!/bin/sh
# Runs kernel tests under qemu, with software emulation, on one of Debian 12's kernels.
# Tests of kernel features that could harm a machine run only here.
#
#   scripts/test-vm.sh [TEST FLAGS]      such as -test.v -test.run=TakeOver
#
#   KERNEL    6.12, or 6.1, which has no TCX and no netkit (the default)
#   PACKAGES  the Go packages to test (default: ./backend/kernel ./test/kernel)
set -eu
cd "$(dirname "$0")/.."

die() {
	echo "test-vm: $*" >&2
	exit 2
}

files=$(scripts/vm-files.sh "${KERNEL:-6.1}")
busybox=$(command -v busybox)
if ldd "$busybox" >/dev/null 2>&1; then
	die "$busybox is not static: apt-get install busybox-static"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
root=$work/root
mkdir -p "$root/bin" "$root/src"
cp -R "$files/modules" "$files/plugins" "$root"
cp "$busybox" "$root/bin/busybox"
cp -R "$files/runsc" "$files"/nft/* "$root/bin"
cp -R scenarios examples docs "$root/src"

# build_release builds a daemon on the last release, for the test of a rollback.
build_release() {
	. scripts/release.sh
	if ! git cat-file -e "$release_commit^{commit}" 2>/dev/null; then
		[ "${CI:-}" != true ] || die "this clone lacks $release; if it is shallow, run git fetch --unshallow"
		return 0
	fi
	daemon=$files/released-daemon-$(cat scripts/release.sh test/network/testdata/released/main.go | cksum | cut -d' ' -f1)
	if [ ! -f "$daemon" ]; then
		git archive --prefix=release/ --output="$work/release.tar" "$release_commit"
		tar -xf "$work/release.tar" -C "$work"
		cp -R test/network/testdata/released "$work/release"
		CGO_ENABLED=0 GOFLAGS='' go build -C "$work/release" -buildvcs=false -ldflags=-s -o "$daemon" ./released
	fi
	cp "$daemon" "$root/bin/released-daemon"
}

for package in ${PACKAGES:-./backend/kernel ./test/kernel}; do
	[ "$package" != ./test/network ] || build_release
	mkdir -p "$root/src/$package"
	CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go test -c -vet=off -ldflags=-s -o "$root/src/$package/test" "$package"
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
mv /modules /plugins /src /packages /flags /tests /new
cp -a /bin /new
exec switch_root /new /tests
INIT
cat >"$root/tests" <<'TESTS'
#!/bin/sh
export PATH=/bin CI=true PODENROLL_IN_VM=true CNI_PATH=/plugins
mkdir /proc /sys /dev /tmp /run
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

boot() {
	qemu-system-x86_64 -accel tcg -smp 2 -m 3G -nic none -display none -monitor none -serial stdio -no-reboot \
		-kernel "$files/vmlinuz" -initrd "$work/initrd" \
		-append 'console=ttyS0 loglevel=3 panic=-1 mitigations=off' </dev/null | tee "$work/log"
}
boot
# While the kernel patches its own code, as for the first program on a kind of hook, an emulated
# CPU can meet the breakpoint after it is gone, and the kernel dies. That is no result of a test.
for _ in 1 2; do
	if grep -q 'int3: 0000' "$work/log" && ! grep -q -- '--- FAIL' "$work/log"; then
		echo "test-vm: the emulated kernel died of a stale breakpoint, so the tests run again" >&2
		boot
	fi
done
grep -q '^test-vm: passed' "$work/log"
