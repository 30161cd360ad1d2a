#!/bin/sh
# Writes go.newest.mod and go.newest.sum anew: each module that go.mod requires
# directly, and each of golang.org/x, at its newest release that the installed Go
# can build. The other modules get the versions that those ask for, since
# client-go often fails to build with newer ones.
set -eu
cd "$(dirname "$0")/.."
export GOTOOLCHAIN=local

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp go.mod go.sum "$work"
modfile=-modfile=$work/go.mod
our_go=$(go env GOVERSION | sed -E 's/^go([0-9.]+).*/\1/')

# buildable MODULE@VERSION succeeds unless that version asks for a newer Go.
buildable() {
	its_modfile=$(go list "$modfile" -m -f '{{.GoMod}}' "$1") || exit
	needs=$(awk '$1 == "go" {print $2}' "$its_modfile") || exit
	printf '%s\n' "$needs" "$our_go" | sort -C -V
}

# newest MODULE prints MODULE@VERSION. A module without releases has only "latest".
newest() {
	versions=$(go list "$modfile" -m -versions -f '{{range .Versions}}{{println .}}{{end}}' "$1") || exit
	releases=$(echo "$versions" | grep -v -e - -e + | sort -r -V)
	for version in ${releases:-latest}; do
		if buildable "$1@$version"; then
			echo "$1@$version"
			return
		fi
	done
}

modules=$(awk '/^\t/ && (!/indirect/ || /golang.org\/x\//) {print $1}' go.mod)
wanted=
for module in $modules; do
	wanted="$wanted $(newest "$module")"
done

# The go line also selects the runtime's defaults, such as a GOMAXPROCS that heeds
# the container's limit.
go mod edit "$modfile" -go="$(echo "$our_go" | cut -d. -f1,2).0"
# shellcheck disable=SC2086 # a list of words
go get "$modfile" $wanted
go mod tidy "$modfile"

{
	echo "// The newest versions, for CI and for our own binaries. make update-newest writes this file."
	cat "$work/go.mod"
} >go.newest.mod
cp "$work/go.sum" go.newest.sum
