package ops

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/internal/bubble"
	"github.com/podenroll/podenroll/replay"
)

// played is what one file shows.
type played struct {
	replay.Report
	enforced map[string]bool
	size     int64
}

func playFolder(t *testing.T, folder string) (all []played) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(folder, "0*.yaml"))
	for _, path := range paths {
		info, statErr := os.Stat(path)
		s, err := replay.Load(path)
		if err != nil || statErr != nil {
			t.Fatal(err, statErr)
		}
		p := played{enforced: map[string]bool{}, size: info.Size()}
		p.Report, err = replay.Play(t.Context(), s, replay.Options{OnEvent: func(e replay.Event) {
			if e.Kind == replay.EventTransition && e.To == fsm.Attached {
				p.enforced[e.Pod] = true
			}
		}})
		if err != nil || p.Failure != nil {
			t.Fatal(err, p.Failure)
		}
		all = append(all, p)
	}
	return all
}

// inBackground runs a saver until the result is called.
func inBackground(s *saver) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.runUntil(ctx)
	}()
	bubble.Wait()
	return func() {
		cancel()
		<-done
	}
}

// pass lets time go by on the bubble's fake clock.
func pass(d time.Duration) {
	time.Sleep(d)
	bubble.Wait()
}

func TestAFileIsAtMostASecondBehindAndWholeAfterAStop(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		n, folder := startNode(t, 1000), filepath.Join(t.TempDir(), "new")
		stop := inBackground(newSaver(n.Machine, Folder{Path: folder, Daemon: "a: \"b\"\n"}))
		pod := n.enroll()
		if playFolder(t, folder)[0].enforced[pod] {
			t.Error("the pod is in the file before any time has passed")
		}
		pass(time.Second)
		if files := playFolder(t, folder); len(files) != 1 || !files[0].enforced[pod] || !files[0].Truncated {
			t.Errorf("after a second: %+v", files)
		}
		last := n.enroll()
		stop()
		if files := playFolder(t, folder); len(files) != 1 || !files[0].enforced[last] || files[0].Truncated {
			t.Errorf("after the stop: %+v", files)
		}
	})
}

func TestTheFolderIsBoundedAndNoInputFallsBetweenTwoFiles(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		n, folder := startNode(t, 10_000), t.TempDir()
		n.must(os.WriteFile(filepath.Join(folder, "notes.yaml"), nil, 0o600))
		s := newSaver(n.Machine, Folder{Path: folder})
		s.files.maxBytes, s.fileBytes = 200_000, 100_000
		stop := inBackground(s)
		var pods []string
		for range 40 {
			pods = append(pods, n.enroll())
			pass(4 * time.Second)
		}
		stop()
		files, total, seen := playFolder(t, folder), int64(0), 0
		for i, file := range files {
			total += file.size
			seen += len(file.enforced)
			if file.Truncated {
				t.Errorf("file %d is truncated", i)
			}
		}
		if len(files) < 3 || seen < 3 || seen >= len(pods) || total > 200_000 {
			t.Fatalf("%d files have %d bytes, and show %d pods being set up", len(files), total, seen)
		}
		for _, pod := range pods[len(pods)-seen:] {
			if !slices.ContainsFunc(files, func(file played) bool { return file.enforced[pod] }) {
				t.Errorf("no file shows %s being set up", pod)
			}
		}
		if _, err := os.Stat(filepath.Join(folder, "notes.yaml")); err != nil {
			t.Error(err)
		}
	})
}

func TestAFileThatHasLostInputsSaysSo(t *testing.T) {
	for name, c := range map[string]struct{ record, fileBytes int64 }{"to the ring": {2, 1 << 20}, "to its size": {10_000, 60_000}} {
		bubble.Test(t, func(t *testing.T) {
			n, folder := startNode(t, int(c.record)), t.TempDir()
			s := newSaver(n.Machine, Folder{Path: folder})
			s.fileBytes = c.fileBytes
			stop := inBackground(s)
			for range 30 {
				n.enroll()
			}
			for range 1000 {
				n.Retry("uid-1")
			}
			pass(time.Second)
			stop()
			if files := playFolder(t, folder); len(files) != 2 || !files[0].Truncated || files[1].Truncated || files[0].size > c.fileBytes {
				t.Errorf("%s: %+v", name, files)
			}
		})
	}
}

// badDisk is a file whose writes first ask trouble.
type badDisk struct {
	io.WriteCloser
	trouble func() error
}

func (d badDisk) Write(data []byte) (int, error) {
	if err := d.trouble(); err != nil {
		written, _ := d.WriteCloser.Write(data[:len(data)/2])
		return written, err
	}
	return d.WriteCloser.Write(data)
}

func (s *saver) useBadDisk(trouble func() error) {
	s.files.create = func(path string) (io.WriteCloser, error) {
		file, err := createFile(path)
		return badDisk{file, trouble}, err
	}
}

func TestAFullDiskIsToldOnceAndHoldsNoPod(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		var full atomic.Bool
		n, folder := startNode(t, 1000), t.TempDir()
		s := newSaver(n.Machine, Folder{Path: folder, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		s.useBadDisk(func() error { return map[bool]error{true: syscall.ENOSPC}[full.Load()] })
		stop := inBackground(s)
		full.Store(true)
		for range 10 {
			n.enroll()
			pass(10 * time.Second)
		}
		full.Store(false)
		pass(retryInterval)
		pod := n.enroll()
		stop()
		if files := playFolder(t, folder); len(files) != 2 || !files[0].Truncated || !files[1].enforced[pod] {
			t.Errorf("%+v", files)
		}
		if told := log.String(); strings.Count(told, syscall.ENOSPC.Error()) != 1 || strings.Count(told, "saved again") != 1 {
			t.Errorf("the log has:\n%s", told)
		}
	})
}

func TestADiskThatHangsHoldsNoPodAndNoStop(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		n, release := startNode(t, 1000), make(chan struct{})
		s := newSaver(n.Machine, Folder{Path: t.TempDir()})
		s.useBadDisk(func() error {
			<-release
			return nil
		})
		began := time.Now()
		stop := inBackground(s)
		n.enroll()
		stop()
		if took := time.Since(began); took != stopGrace {
			t.Errorf("a pod and the stop took %v", took)
		}
		close(release)
		bubble.Wait()
	})
}

func TestTheFileOutlivesASIGKILL(t *testing.T) {
	const variable = "PODENROLL_TEST_SAVE_TO"
	if folder := os.Getenv(variable); folder != "" {
		n := startNode(t, 1000)
		go func() { _ = SaveRecordings(t.Context(), n.Machine, Folder{Path: folder}) }()
		awaitText(t, folder, `"do":"start"`)
		n.enroll()
		awaitText(t, folder, `"to":"Annotated"`)
		n.must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
		select {}
	}
	folder := t.TempDir()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	child.Env = append(os.Environ(), variable+"="+folder)
	if output, err := child.CombinedOutput(); !strings.Contains(fmt.Sprint(err), "killed") {
		t.Fatalf("%v: %s", err, output)
	}
	if files := playFolder(t, folder); len(files) != 1 || !files[0].Truncated || !files[0].enforced["shop/web-1"] || files[0].Began.IsZero() {
		t.Errorf("%+v", files)
	}
}

// awaitText is bounded by the test's timeout.
func awaitText(t *testing.T, folder, text string) {
	t.Helper()
	for range time.Tick(10 * time.Millisecond) {
		paths, _ := filepath.Glob(filepath.Join(folder, "*.yaml"))
		for _, path := range paths {
			if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(text)) {
				return
			}
		}
	}
}

func TestSaveRecordingsNamesWhatIsInvalid(t *testing.T) {
	on, off := startNode(t, 10).Machine, startNode(t, 0).Machine
	for want, err := range map[string]error{
		"fsm.Config.Record": SaveRecordings(t.Context(), off, Folder{Path: "a"}),
		"Folder.Path":       SaveRecordings(t.Context(), on, Folder{}),
		"Folder.MaxBytes":   SaveRecordings(t.Context(), on, Folder{Path: "a", MaxBytes: -1}),
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
