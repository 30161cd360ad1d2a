package ops

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/recordfile"
)

const (
	// saveInterval is the most that a kill can cost.
	saveInterval = 500 * time.Millisecond
	// retryInterval is the wait after a write has failed.
	retryInterval = 10 * time.Second
	// stopGrace is how long a stop waits for a disk that hangs.
	stopGrace = time.Second

	defaultFolderBytes = 64 << 20
	leastFolderBytes   = 1 << 20
	// mostFileBytes is below the 16 MiB that a scenario file may have.
	mostFileBytes = 15 << 20
)

// Folder tells [SaveRecordings] where to write.
type Folder struct {
	// Path is made if it does not exist. Give each daemon its own. Files of other names are left alone.
	Path string
	// MaxBytes bounds the recordings together: the oldest make room. Zero means 64 MiB, and the least is 1 MiB.
	MaxBytes int64
	// Daemon names the daemon and its version in each file. Empty means "a daemon".
	Daemon string
	// Logger is told when writing begins to fail, and when it works again. Nil means slog.Default.
	Logger *slog.Logger
}

// SaveRecordings copies what a machine's flight recorder gets to files, twice a second, until ctx
// ends. Each file plays by itself; that of a daemon which was killed plays as a truncated one. The
// files are not anonymized, and only their owner may read them.
//
// The machine never waits for the disk. If a write fails, a new file is tried every ten seconds,
// so the only error is that of an invalid argument, and it comes at once.
func SaveRecordings(ctx context.Context, machine *fsm.Machine, folder Folder) error {
	switch {
	case machine == nil:
		return errors.New("ops: the machine is nil")
	case machine.Follow() == nil:
		return errors.New("ops: the flight recorder is off: set fsm.Config.Record")
	case folder.Path == "":
		return errors.New("ops: Folder.Path is empty")
	case folder.MaxBytes != 0 && folder.MaxBytes < leastFolderBytes:
		return fmt.Errorf("ops: Folder.MaxBytes must be at least 1 MiB, not %d", folder.MaxBytes)
	}
	newSaver(machine, folder).runUntil(ctx)
	return nil
}

// saver copies from a recorder to a series of files.
type saver struct {
	machine *fsm.Machine
	logger  *slog.Logger
	header  string
	files   *files
	// fileBytes bounds one file. A new one is begun at half of that, which leaves room for a burst.
	fileBytes int64

	// follower is nil while no file is open.
	follower *fsm.Follower
	failing  bool
}

func newSaver(machine *fsm.Machine, folder Folder) *saver {
	folderBytes := cmp.Or(folder.MaxBytes, defaultFolderBytes)
	name := strconv.QuoteToASCII("a recording by " + cmp.Or(folder.Daemon, unnamedDaemon))
	return &saver{
		machine:   machine,
		logger:    cmp.Or(folder.Logger, slog.Default()).With("folder", folder.Path),
		header:    recordfile.Version + recordfile.Promise + "name: " + name + "\n" + recordfile.List,
		files:     &files{folder: folder.Path, maxBytes: folderBytes, create: createFile},
		fileBytes: min(folderBytes/2, mostFileBytes),
	}
}

func (s *saver) runUntil(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.run(ctx)
	}()
	<-ctx.Done()
	select {
	case <-done:
	case <-time.After(stopGrace):
	}
}

func (s *saver) run(ctx context.Context) {
	for ctx.Err() == nil {
		wait := saveInterval
		s.report(s.save())
		if s.failing {
			wait = retryInterval
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	if s.follower != nil {
		s.report(s.saveLast())
	}
}

// report takes the outcome of a round. After a failure, the next begins a new file.
func (s *saver) report(err error) {
	switch {
	case err != nil && !s.failing:
		s.logger.Warn("the recording is not being saved; enrollment goes on", "error", err.Error())
	case err == nil && s.failing:
		s.logger.Info("the recording is being saved again")
	}
	s.failing = err != nil
	if s.failing {
		_ = s.files.close() // the first error tells more
		s.follower = nil
	}
}

// save writes what is new.
func (s *saver) save() error {
	if s.follower == nil {
		s.follower = s.machine.Follow()
	}
	inputs, snapshot, err := s.follower.Next(s.files.size >= s.fileBytes/2)
	if err != nil {
		return err
	}
	whole, err := s.append(inputs)
	switch {
	case err != nil:
		return err
	case snapshot == nil && whole:
		return nil
	case snapshot == nil:
		s.follower = nil // for a snapshot to go on from
		return errors.Join(s.files.close(), s.save())
	}
	// A snapshot without inputs means that the recorder has dropped some.
	if err := s.end(whole && len(inputs) > 0); err != nil {
		return err
	}
	return s.begin(snapshot)
}

func (s *saver) saveLast() error {
	inputs, snapshot, err := s.follower.Next(false)
	if err != nil {
		return err
	}
	whole, err := s.append(inputs)
	if err != nil {
		return err
	}
	return s.end(whole && snapshot == nil)
}

// append writes as much of the entries as fits the file, and reports whether that was all.
func (s *saver) append(entries []json.RawMessage) (whole bool, err error) {
	lines := recordfile.AppendEntries(nil, entries)
	room := s.fileBytes - s.files.size - int64(len(recordfile.End))
	return int64(len(lines)) <= room, s.files.write(lines[:min(int64(len(lines)), room)])
}

// end closes the file, if one is open. Only one that has lost nothing gets the end mark.
func (s *saver) end(whole bool) error {
	if whole && s.files.open != nil {
		if err := s.files.write([]byte(recordfile.End)); err != nil {
			return err
		}
	}
	return s.files.close()
}

func (s *saver) begin(snapshot []json.RawMessage) error {
	start := recordfile.AppendEntries([]byte(s.header), snapshot)
	if int64(len(start)) >= s.fileBytes/2 {
		return fmt.Errorf("a snapshot of the %d pods takes %d bytes, and may take a quarter of the folder, up to 7.5 MiB", len(snapshot)-1, len(start))
	}
	return s.files.begin(start)
}
