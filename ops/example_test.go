package ops_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"time"

	"github.com/podenroll/podenroll/backend/fake"
	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/ops"
)

// newMachine stands in for the daemon's enroller.Machine().
func newMachine() *fsm.Machine {
	dataplane, _ := fake.NewKernel().Start("v1")
	machine, err := fsm.New(fsm.Config{Backend: dataplane, NoAnnotation: true, Record: 50_000, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		log.Fatal(err)
	}
	return machine
}

func ExampleMount() {
	machine, public, loopback := newMachine(), http.NewServeMux(), http.NewServeMux()
	if err := ops.Mount(machine, ops.Routes{Public: public, Private: loopback}); err != nil {
		log.Fatal(err)
	}

	for _, path := range []string{"/metrics", "/readyz", "/status"} {
		response := httptest.NewRecorder()
		public.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(path, response.Code)
	}
	// Output:
	// /metrics 200
	// /readyz 503
	// /status 404
}

func ExampleSaveRecordings() {
	folder, err := os.MkdirTemp("", "recordings")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)

	// A daemon calls it in a goroutine, with the context that ends at its shutdown.
	ctx, shutDown := context.WithTimeout(context.Background(), time.Minute)
	defer shutDown()
	go func() {
		for ctx.Err() == nil && filesIn(folder) == 0 {
			runtime.Gosched()
		}
		shutDown()
	}()
	fmt.Println("error:", ops.SaveRecordings(ctx, newMachine(), ops.Folder{Path: folder}))
	fmt.Println("files:", filesIn(folder))
	// Output:
	// error: <nil>
	// files: 1
}

func filesIn(folder string) int {
	files, _ := os.ReadDir(folder)
	return len(files)
}
