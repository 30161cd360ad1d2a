#!/bin/sh
# Builds dist/podenroll-VERSION.tar.gz from the last commit: its source, with the
# scenarios and docs, and every command, static, in bin/linux-amd64 and bin/linux-arm64.
# They are built with the versions of go.newest.mod.
set -eu
cd "$(dirname "$0")/.."
. scripts/release.sh

# describe names the last commit as git describe would if the release had its tag.
describe() {
	if git describe --tags --exact-match 2>/dev/null; then
		return
	elif git merge-base --is-ancestor "$release_commit" HEAD 2>/dev/null; then
		echo "$release-$(git rev-list --count "$release_commit..HEAD")-g$(git rev-parse --short HEAD)"
	else
		git describe --tags --always
	fi
}

version=${VERSION:-$(describe)}
case $version in
'' | *[!A-Za-z0-9.+_-]*)
	echo "dist: the version '$version' may have only letters, digits and . + _ -" >&2
	exit 2
	;;
esac
git diff --quiet HEAD || echo "dist: uncommitted changes are left out" >&2

name=podenroll-$version
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive --prefix="$name/" --output="$work/source.tar" HEAD
tar -xf "$work/source.tar" -C "$work"
for arch in amd64 arm64; do
	CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -C "$work/$name" -modfile=go.newest.mod -trimpath \
		-ldflags "-s -w -X main.version=$version" -o "bin/linux-$arch/" ./cmd/...
done
mkdir -p dist
tar -czf "dist/$name.tar.gz" -C "$work" "$name"
echo "dist/$name.tar.gz"
