package ops

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// mostFiles bounds what a daemon leaves that crashes at every start.
const mostFiles = 1000

// A file's name has a number, by which the oldest is known whatever the clock has done, and the
// time of its start.
var fileName = regexp.MustCompile(`^(\d{6,18})-\d{8}T\d{6}Z\.yaml$`)

// files is a folder of recordings, of which the newest may be open. They never take more than maxBytes.
type files struct {
	folder   string
	maxBytes int64
	create   func(path string) (io.WriteCloser, error)

	// older has those that are not open, oldest first.
	older      []savedFile
	olderBytes int64
	open       io.WriteCloser
	size       int64 // of open
}

type savedFile struct {
	name   string
	number uint64
	size   int64
}

func createFile(path string) (io.WriteCloser, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

// begin opens the next file. If it cannot write the start, it leaves none.
func (f *files) begin(start []byte) error {
	if err := f.list(); err != nil {
		return err
	}
	number := uint64(1)
	if len(f.older) > 0 {
		number = f.older[len(f.older)-1].number + 1
	}
	path := filepath.Join(f.folder, fmt.Sprintf("%06d-%s.yaml", number, time.Now().UTC().Format("20060102T150405Z")))
	file, err := f.create(path)
	if err != nil {
		return err
	}
	f.open = file
	if err := f.write(start); err != nil {
		return errors.Join(err, f.close(), os.Remove(path))
	}
	return nil
}

func (f *files) list() error {
	if err := os.MkdirAll(f.folder, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(f.folder)
	if err != nil {
		return err
	}
	f.older, f.olderBytes = nil, 0
	for _, entry := range entries {
		match := fileName.FindStringSubmatch(entry.Name())
		if match == nil || !entry.Type().IsRegular() {
			continue
		}
		if info, err := entry.Info(); err == nil {
			number, _ := strconv.ParseUint(match[1], 10, 64) // 18 digits fit
			f.older = append(f.older, savedFile{entry.Name(), number, info.Size()})
			f.olderBytes += info.Size()
		}
	}
	slices.SortFunc(f.older, func(a, b savedFile) int { return cmp.Compare(a.number, b.number) })
	return nil
}

// write makes room first.
func (f *files) write(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	for len(f.older) >= mostFiles || len(f.older) > 0 && f.olderBytes+f.size+int64(len(data)) > f.maxBytes {
		oldest := f.older[0]
		if err := os.Remove(filepath.Join(f.folder, oldest.name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		f.older = f.older[1:]
		f.olderBytes -= oldest.size
	}
	written, err := f.open.Write(data)
	f.size += int64(written)
	return err
}

func (f *files) close() error {
	if f.open == nil {
		return nil
	}
	err := f.open.Close()
	f.open, f.size = nil, 0
	return err
}
