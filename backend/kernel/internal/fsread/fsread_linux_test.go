package fsread

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestReadsMoreThanOneBuffer(t *testing.T) {
	path := t.TempDir()
	content := bytes.Repeat([]byte("cgroup "), 1000)
	var want []string
	for i := range 200 {
		name := fmt.Sprintf("%0200d", i)
		want = append(want, name)
		if err := os.WriteFile(filepath.Join(path, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	dir, err := OpenDir(path)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(dir)

	entries, err := Entries(dir)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name)
		var stat unix.Stat_t
		if err := unix.Fstatat(dir, entry.Name, &stat, 0); err != nil || stat.Ino != entry.Inode {
			t.Errorf("got the inode %d, and a stat gives %d and %v", entry.Inode, stat.Ino, err)
		}
	}
	slices.Sort(got)
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %d names and %v, want the %d files", len(got), err, len(want))
	}

	if read, err := AppendFile([]byte("before "), dir, want[0]); err != nil || string(read) != "before "+string(content) {
		t.Errorf("got %d bytes and %v", len(read), err)
	}
	for name, gone := range map[string]bool{"absent": true, want[0] + "/below": true, ".": false} {
		if _, err := AppendFile(nil, dir, name); err == nil || IsGone(err) != gone {
			t.Errorf("%.10s gives %v, want gone to be %t", name, err, gone)
		}
	}
}
