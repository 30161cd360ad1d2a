package e2e

import (
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

func testNoAnnotation(n *node) {
	web := n.runPod("web")
	agent := n.startAgent("--no-annotation")
	eventually(n.T, "the pod is enforced", web.enforced)
	agent.stop(unix.SIGTERM)
	n.runContainer(n.cluster.cleaning, "--no-annotation").wantExit(0, "Nothing is left")
	if !web.open() || len(n.patches()) > 0 {
		n.Errorf("after the uninstall, open is %v; the patches are %+v", web.open(), n.patches())
	}

	n.startAgent()
	n.awaitEnrolled(web)
	eventually(n.T, "the patch of an agent without the flag is seen", func() bool { return len(n.patches()) == 1 })
}

func testObserve(n *node) {
	web := n.runPod("web")
	version := web.get().ResourceVersion
	observer := n.startAgent("--observe", withCondition)
	observer.awaitOutput("tc.attach, annotate")
	if shown := n.podenroll("status"); !strings.Contains(shown, "tc.attach, annotate") {
		n.Errorf("the status is:\n%s", shown)
	}
	observer.stop(unix.SIGTERM)
	_, err := os.Stat(n.pinPath())
	if !errors.Is(err, fs.ErrNotExist) || !web.open() || len(web.programs()) > 0 || web.get().ResourceVersion != version || web.events() != "" {
		n.Fatalf("the pin folder gives %v; the pod has the programs %v, the Events %q, and is %+v", err, web.programs(), web.events(), web.get())
	}

	// Without the flag both change, and an observer beside that agent has nothing to add.
	n.launchAgent("--metrics-address=", "--status-address=")
	n.awaitEnrolled(web)
	n.startAgent("--observe")
	if s := n.status(web); !s.Enforced || len(s.Would) > 0 {
		n.Errorf("beside an agent that acts, the pod is %+v", s)
	}
}
