// Package fsread reads folders and small files with few system calls. A scan of
// /proc and the check of every pod's marker cannot afford package os.
package fsread
