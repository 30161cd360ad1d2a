#!/bin/sh
# Builds dist/podenroll-VERSION.tar.gz from the last commit: its source, with the
# scenarios and docs, and static binaries in bin/linux-amd64 and bin/linux-arm64.
set -eu
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always)}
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
	CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -C "$work/$name" -trimpath \
		-ldflags "-s -w -X main.version=$version" -o "bin/linux-$arch/podenroll" ./cmd/podenroll
done
mkdir -p dist
tar -czf "dist/$name.tar.gz" -C "$work" "$name"
echo "dist/$name.tar.gz"
