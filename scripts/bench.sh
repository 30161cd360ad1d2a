#!/usr/bin/env bash
# Runs the benchmarks, and ends with one line for each requirement. Those on the real
# kernel need root.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/release.sh
. scripts/release.sh
rounds=${ROUNDS:-3}x

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The gate is measured against the real ptp plugin.
if [ -z "${CNI_PATH:-}" ] && [ "$(id -u)" = 0 ] && files=$(scripts/vm-files.sh); then
	export CNI_PATH=$files/plugins
fi

histories() { go test -run '^$' -bench Histories -benchtime "$rounds" -cpu 1 ./proptest; }

# The last release plays its own histories, in the same run.
mkdir "$work/release"
git archive "$release_commit" | tar -x -C "$work/release"
{
	(cd "$work/release" && histories) | sed 's/^BenchmarkHistories/BenchmarkReleasedHistories/'
	histories
	go test -run '^$' -bench . -benchtime "$rounds" -timeout 0 ./test/bench
} | tee "$work/output"

echo
go run ./test/bench/summary <"$work/output"
