#!/bin/sh
# Adds the working tree to a daemon that is on the oldest supported versions, those
# of testdata/host/host.mod. It fails if that changes one of them, or if the daemon
# does not build with every public package of ours.
set -eu
cd "$(dirname "$0")/.."
checkout=$PWD
host=$checkout/scripts/testdata/host
module=$(go list -m)
packages=$(go list -f '{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}' ./... | grep -v -e /internal/ -e "^$module/test/")

GOTOOLCHAIN=go$(awk '$1 == "go" {print $2}' "$host/host.mod")
export GOTOOLCHAIN
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# embed NAME FOLDER makes a new host, adds the library in FOLDER to it, and stays there.
embed() {
	mkdir "$work/$1"
	cd "$work/$1"
	cp "$host/host.mod" go.mod
	cp "$host/main.go" .
	go mod tidy
	go list -m all >before
	{
		echo 'package main'
		# shellcheck disable=SC2086 # a list of words
		printf 'import _ "%s"\n' $packages
	} >embed.go
	go mod edit -require "$module@v0.0.0" -replace "$module=$2"
	go mod tidy
	go list -m all >after
}

# kept fails, and names each, if versions of host.mod are no longer the selected ones.
kept() {
	status=0
	for pin in $(awk '/^\t/ || $1 == "go" {print $1 "@" $2}' "$host/host.mod"); do
		selected=$(go list -m -f '{{.Path}}@{{.Version}}' "${pin%@*}")
		if [ "$selected" != "$pin" ]; then
			echo "test-host: $pin was raised to $selected"
			status=1
		fi
	done
	return "$status"
}

echo "== a host on $GOTOOLCHAIN"
embed host "$checkout"
kept
go build -o /dev/null .
GOEXPERIMENT='' go list -deps . >/dev/null # a host sets no experiment, whatever the caller does
awk 'NR == FNR {was[$1] = $2; next}
	$1 in was && was[$1] != $2 {print "also raised:", $1, was[$1], "to", $2; n++}
	END {print "the host keeps its pinned versions; of its other modules, " n + 0 " are raised"}' before after

echo "== control: a library that needs a newer cobra is caught"
mkdir "$work/greedy"
ln -s "$checkout"/* "$work/greedy"
rm "$work/greedy/go.mod"
cp "$checkout/go.mod" "$work/greedy"
go mod edit -require github.com/spf13/cobra@v1.9.1 "$work/greedy/go.mod"
embed control "$work/greedy"
if kept >verdict || ! grep 'cobra@v1.8.1 was raised to .*@v1.9.1' verdict; then
	echo "test-host: the control was not caught, so this check proves nothing" >&2
	exit 1
fi
echo ok
