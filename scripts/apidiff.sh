#!/bin/sh
# Usage: apidiff.sh APIDIFF
#
# Compares the exported API of the working tree with that of the last release.
# It prints every change, and fails if one is incompatible.
set -eu
apidiff=$(realpath "$(command -v "$1")")
cd "$(dirname "$0")/.."
. scripts/release.sh

if ! git cat-file -e "$release_commit^{commit}" 2>/dev/null; then
	echo "apidiff: this clone lacks $release, commit $release_commit; if it is shallow, run git fetch --unshallow" >&2
	exit 2
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/source"
git archive --output="$work/source.tar" "$release_commit"
tar -xf "$work/source.tar" -C "$work/source"
# With today's libraries, which are compiled anyway.
cp go.newest.mod "$work/source/go.mod"
cp go.newest.sum "$work/source/go.sum"

module=$(go list -m)
(cd "$work/source" && "$apidiff" -m -w "$work/old" "$module")
"$apidiff" -m -w "$work/new" "$module"

# The tool exits with 0 whatever it finds, and logs each internal package that it
# leaves out.
compare() {
	if ! "$apidiff" -m "$@" "$work/old" "$work/new" 2>"$work/log"; then
		cat "$work/log" >&2
		exit 2
	fi
}
compare
incompatible=$(compare -incompatible)
if [ -n "$incompatible" ]; then
	echo "apidiff: the exported API is not compatible with that of $release" >&2
	exit 1
fi
echo "apidiff: the exported API is compatible with that of $release"
