// Guest runs on the node, inside the VM. It is the witness of the probes' packets, and
// the tests' way in:
//
//	GET  /tallies   a wire.Tally for each process of a probe, by its run
//	POST /sh        runs the body as a shell script, and answers with its output
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"

	"github.com/podenroll/podenroll/test/node/internal/wire"
)

// bootScript exists only on the VM's disk.
const bootScript = "/etc/node/boot"

func main() {
	if _, err := os.Stat(bootScript); err != nil {
		log.Fatalf("this program serves a shell to anyone, and so runs only in the tests' VM: %v", err)
	}
	witness, err := startWitness()
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("GET /tallies", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(witness.snapshot())
	})
	http.HandleFunc("POST /sh", runScript)
	log.Fatal(http.ListenAndServe(fmt.Sprint(":", wire.GuestPort), nil))
}

func runScript(w http.ResponseWriter, r *http.Request) {
	shell := exec.Command("sh", "-e")
	shell.Stdin = r.Body
	output, err := shell.CombinedOutput()
	if err != nil {
		http.Error(w, fmt.Sprintf("%v\n%s", err, output), http.StatusInternalServerError)
		return
	}
	_, _ = w.Write(output)
}
