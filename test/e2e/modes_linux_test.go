package e2e

import (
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
