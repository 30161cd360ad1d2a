// Package tcx attaches TC programs by pinned TCX links, which need Linux 6.6.
package tcx
