package ops

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"

	"github.com/podenroll/podenroll/fsm"
	"github.com/podenroll/podenroll/replay"
)

// recordingServer serves the flight recorder's contents as a scenario file.
type recordingServer struct {
	machine *fsm.Machine
	daemon  string
	// busy lets one file be in memory at a time.
	busy sync.Mutex
}

func (h *recordingServer) serve(w http.ResponseWriter, r *http.Request, anonymize bool) {
	// A guess such as ?anonymize=true must not be answered with the real names.
	if r.URL.RawQuery != "" {
		http.Error(w, "there is no query: get /recording or /recording/anonymized", http.StatusBadRequest)
		return
	}
	if !h.busy.TryLock() {
		http.Error(w, "another recording is being fetched: try again", http.StatusTooManyRequests)
		return
	}
	defer h.busy.Unlock()
	recording, name := h.machine.Recording(), "a recording"
	switch {
	case recording.Len() == 0:
		http.Error(w, "the flight recorder is off: start the agent with --record above 0, or set fsm.Config.Record", http.StatusConflict)
		return
	case anonymize:
		recording, name = recording.Anonymized(), "an anonymized recording"
	}
	file, err := replay.FromRecording(name+" by "+h.daemon, recording).Marshal()
	if err != nil {
		http.Error(w, fmt.Sprintf("%v: start the agent with a smaller --record, or lower fsm.Config.Record", err), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/yaml")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Length", strconv.Itoa(len(file)))
	_, _ = w.Write(file) // fails only if the client has left
}
