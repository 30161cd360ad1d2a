#!/bin/sh
# Uses the last commit as a newcomer would, from outside the checkout: by a git
# URL, and from the archive of make dist. Each way, a new module enrolls a pod on
# the fake, and go install gives a CLI that plays the scenarios.
set -eu
cd "$(dirname "$0")/.."
. scripts/release.sh
checkout=$PWD
module=$(go list -m)
commit=$(git rev-parse HEAD)
archive=$checkout/$(scripts/dist.sh)

work=$(mktemp -d)
trap 'chmod -R u+w "$work" && rm -rf "$work"' EXIT
git clone --quiet --bare . "$work/podenroll.git"
tar -xzf "$archive" -C "$work"
unpacked=$work/$(basename "$archive" .tar.gz)

# The other modules come from this machine's cache, and ours from the clone. A
# module cache of its own keeps this commit out of the user's. The download adds
# to go.sum, so it is given a copy.
cp go.mod go.sum "$work"
go mod download -modfile="$work/go.mod" all
GOPROXY=file://$(go env GOMODCACHE)/cache/download
export GOPROXY GOMODCACHE="$work/modules" GOPRIVATE="$module" GONOSUMDB='*' GOFLAGS=-trimpath CGO_ENABLED=0
export GIT_ALLOW_PROTOCOL=file GIT_CONFIG_COUNT=1
export GIT_CONFIG_KEY_0="url.file://$work/podenroll.git.insteadOf" GIT_CONFIG_VALUE_0="https://$module"

# new_module NAME COMMAND...: COMMAND makes the library known to a new module.
new_module() {
	mkdir "$work/$1"
	cd "$work/$1"
	shift
	go mod init example.com/newcomer
	cp "$checkout/scripts/testdata/newcomer.go" main.go
	"$@"
	go run -mod=mod . | grep -x 'shop/web is enforced'
}

plays() {
	"$1" version
	"$1" replay "$unpacked/scenarios" >"$work/played"
	tail -n 1 "$work/played"
}

echo "== from a git URL"
new_module by-git go get "$module@$commit"
GOBIN=$work/bin-git go install "$module/cmd/podenroll@$commit"
plays "$work/bin-git/podenroll"

echo "== from the archive"
new_module by-archive go mod edit -require "$module@$release" -replace "$module=$unpacked"
GOBIN=$work/bin-archive go install -C "$unpacked" ./cmd/podenroll
plays "$work/bin-archive/podenroll"

echo "== the archive's own binaries"
for arch in amd64 arm64; do
	binary=$unpacked/bin/linux-$arch/podenroll
	go version -m "$binary" | grep -c -e "GOARCH=$arch" -e 'CGO_ENABLED=0' | grep -qx 2
	go version -m "$binary" | awk '$1 == "dep" {print $2, $3}' | while read -r dependency; do
		if ! grep -qF "$dependency" "$unpacked/go.newest.mod"; then
			echo "test-dist: $binary has $dependency, which go.newest.mod has not" >&2
			exit 1
		fi
	done
	go version -m "$binary-cni" | grep -c -e "GOARCH=$arch" -e 'CGO_ENABLED=0' | grep -qx 2
	if [ "$(go env GOOS GOARCH | xargs)" = "linux $arch" ]; then
		plays "$binary"
		CNI_COMMAND=VERSION "$binary-cni" </dev/null | grep supportedVersions
	fi
done
echo "ok"
