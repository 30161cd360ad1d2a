#!/bin/sh
# Runs the end-to-end tests: the agent, a real API server and the real kernel.
# It needs root. Arguments go to go test.
#
# kube-apiserver and etcd come from KUBEBUILDER_ASSETS, else from PATH, else from
# conda-forge by micromamba, into the user's cache folder. scripts/vm-files.sh installs
# what the test of the CNI gate needs for its VM.
set -eu
cd "$(dirname "$0")/.."

version=1.34.3
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/podenroll/kubernetes-$version

has_servers() { [ -x "$1/kube-apiserver" ] && [ -x "$1/etcd" ]; }
on_path() { command -v "$1" >/dev/null; }
fail() {
	printf 'e2e: %s\n' "$1" >&2
	exit 2
}

if [ -n "${KUBEBUILDER_ASSETS:-}" ]; then
	has_servers "$KUBEBUILDER_ASSETS" ||
		fail "KUBEBUILDER_ASSETS is $KUBEBUILDER_ASSETS, which lacks kube-apiserver or etcd"
elif ! on_path kube-apiserver || ! on_path etcd; then
	if ! has_servers "$prefix/bin"; then
		on_path micromamba ||
			fail "kube-apiserver and etcd are needed: put them on PATH, set KUBEBUILDER_ASSETS to their folder, or install micromamba, which will fetch them"
		echo "e2e: installing kube-apiserver $version and etcd in $prefix"
		micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
			"kubernetes-server=$version" etcd >/dev/null ||
			fail "micromamba could not install kubernetes-server $version and etcd"
	fi
	export KUBEBUILDER_ASSETS="$prefix/bin"
fi

# Without this the test of the CNI gate skips, or in CI fails.
PODENROLL_E2E_VM=$(scripts/vm-files.sh) || echo "e2e: the VM could not be prepared" >&2
export PODENROLL_E2E_VM

# The tests build the agent in a network namespace that reaches no module proxy.
go list -deps ./cmd/... ./examples/... >/dev/null
exec go test -count=1 -timeout=15m -v ./test/e2e "$@"
