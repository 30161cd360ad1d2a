// Package cgroup finds a pod's cgroup by its UID, and attaches programs to it by pinned links.
package cgroup
