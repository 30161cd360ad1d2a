package e2e

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	apiHost, apiPort = "127.0.0.1", "6443"
	agentUser        = "system:serviceaccount:podenroll:podenroll"
	accountDir       = "/var/run/secrets/kubernetes.io/serviceaccount"

	auditPolicy = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
		"rules": [{"level": "Metadata", "users": ["` + agentUser + `"]}]}`
)

// cluster is an API server that holds the manifests of examples/deploy.
type cluster struct {
	root            *testing.T
	dir, bin        string
	apiserver       string
	server, etcd    *process
	admin           kubernetes.Interface
	agent, cleaning corev1.Container // of the DaemonSet and of the Job
}

func startCluster(t *testing.T, apiserver, etcd, bin string) *cluster {
	c := &cluster{root: t, dir: t.TempDir(), bin: bin, apiserver: apiserver}
	cert, key, err := certutil.GenerateSelfSignedCertKey(apiHost, nil, nil)
	must(t, err)
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	must(t, err)
	adminToken := rand.Text()
	for name, content := range map[string][]byte{
		"tls.crt": cert, "tls.key": key, "signing.key": signingKey, "audit.json": []byte(auditPolicy),
		"tokens.csv": []byte(adminToken + ",admin,admin,system:masters\n"),
	} {
		must(t, os.WriteFile(c.file(name), content, 0o600))
	}
	c.admin, err = kubernetes.NewForConfig(&rest.Config{
		Host: "https://" + apiHost + ":" + apiPort, BearerToken: adminToken, QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAData: cert},
	})
	must(t, err)

	// The default ports are free, in this network namespace.
	c.etcd = start(t, nil, nil, etcd, "--data-dir", c.file("etcd"), "--unsafe-no-fsync", "--log-level=error",
		"--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379", "--listen-peer-urls=http://127.0.0.1:2380")
	c.startServer(t)

	for _, file := range []string{"rbac.yaml", "daemonset.yaml", "uninstall.yaml"} {
		c.apply(t, deployFile(file))
	}
	must(t, os.MkdirAll(accountDir, 0o755))
	must(t, os.WriteFile(accountDir+"/ca.crt", cert, 0o600))
	must(t, os.WriteFile(accountDir+"/token", []byte(c.token(t, "podenroll", "podenroll")), 0o600))
	c.awaitAccess(t, "pods/status", true)
	return c
}

func (c *cluster) file(name string) string { return filepath.Join(c.dir, name) }

// startServer starts the API server, for the rest of the run, and waits until it
// is ready.
func (c *cluster) startServer(t *testing.T) {
	t.Helper()
	c.server = start(c.root, nil, nil, c.apiserver,
		"--etcd-servers=http://127.0.0.1:2379", "--bind-address="+apiHost, "--secure-port="+apiPort,
		"--advertise-address=192.0.2.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
		"--tls-cert-file="+c.file("tls.crt"), "--tls-private-key-file="+c.file("tls.key"), "--cert-dir="+c.dir,
		"--authorization-mode=RBAC", "--token-auth-file="+c.file("tokens.csv"), "--allow-privileged",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+c.file("signing.key"), "--service-account-signing-key-file="+c.file("signing.key"),
		"--disable-admission-plugins=ServiceAccount", // no controller makes the default accounts
		"--audit-policy-file="+c.file("audit.json"), "--audit-log-path="+c.file("audit.log"),
	)
	eventually(t, "the API server is ready", func() bool {
		if !c.server.running() {
			t.Fatalf("the API server has exited:\n%s", c.server.output())
		}
		return c.ready(t)
	})
}

func (c *cluster) ready(t *testing.T) bool {
	return c.admin.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(t.Context()).Error() == nil
}

func (c *cluster) killServer() { c.server.stop(os.Kill) }

// apply creates a file's objects. The server refuses a field that it does not know.
func (c *cluster) apply(t *testing.T, file string) {
	text, err := os.ReadFile(file)
	must(t, err)
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(bytes.ReplaceAll(text, []byte("THE_NODE"), []byte("no-node")))))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return
		}
		var object metav1.PartialObjectMetadata
		must(t, errors.Join(err, yaml.Unmarshal(document, &object)))
		prefix := "/apis/"
		if object.APIVersion == "v1" {
			prefix = "/api/"
		}
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		created := c.admin.CoreV1().RESTClient().Post().AbsPath(prefix+object.APIVersion).
			NamespaceIfScoped(object.Namespace, object.Namespace != "").Resource(resource.Resource).
			Param("fieldValidation", "Strict").SetHeader("Content-Type", "application/yaml").Body(document).Do(t.Context())
		must(t, created.Error())
		if warnings := created.Warnings(); len(warnings) > 0 {
			t.Errorf("%s: %v", file, warnings)
		}
		decoded, err := created.Get()
		must(t, err)
		switch o := decoded.(type) {
		case *appsv1.DaemonSet:
			c.agent = o.Spec.Template.Spec.Containers[0]
		case *batchv1.Job:
			c.cleaning = o.Spec.Template.Spec.Containers[0]
		}
	}
}

func (c *cluster) token(t *testing.T, namespace, account string) string {
	granted, err := c.admin.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(t, err)
	return granted.Status.Token
}

// kubeconfig returns a file that logs in with a token.
func (c *cluster) kubeconfig(t *testing.T, token string) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(path, fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config", "current-context": "c",
		"contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
		"clusters": [{"name": "c", "cluster": {"server": "https://%s:%s", "certificate-authority": %q}}],
		"users": [{"name": "u", "user": {"token": %q}}]}`, apiHost, apiPort, c.file("tls.crt"), token), 0o600))
	return path
}

func (c *cluster) role(t *testing.T) *rbacv1.ClusterRole {
	role, err := c.admin.RbacV1().ClusterRoles().Get(t.Context(), "podenroll", metav1.GetOptions{})
	must(t, err)
	return role
}

// movePatch moves the role's permission to patch from one resource to another.
func (c *cluster) movePatch(t *testing.T, from, to string) {
	role := c.role(t)
	i := slices.IndexFunc(role.Rules, func(r rbacv1.PolicyRule) bool { return slices.Equal(r.Resources, []string{from}) })
	role.Rules[i].Resources = []string{to}
	_, err := c.admin.RbacV1().ClusterRoles().Update(t.Context(), role, metav1.UpdateOptions{})
	must(t, err)
	c.awaitAccess(t, to, true)
	c.awaitAccess(t, from, false)
}

func (c *cluster) awaitAccess(t *testing.T, resource string, allowed bool) {
	name, subresource, _ := strings.Cut(resource, "/")
	eventually(t, fmt.Sprintf("patching %s is allowed=%v", resource, allowed), func() bool {
		review, err := c.admin.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User: agentUser, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "patch", Resource: name, Subresource: subresource},
			},
		}, metav1.CreateOptions{})
		must(t, err)
		return review.Status.Allowed == allowed
	})
}

// request is one of the agent's, as the server saw it.
type request struct {
	Verb           string
	ObjectRef      struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus struct{ Code int }
	Received       time.Time `json:"requestReceivedTimestamp"`
}

func (c *cluster) requests(t *testing.T) []request {
	text, err := os.ReadFile(c.file("audit.log"))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	must(t, err)
	var all []request
	for line := range bytes.Lines(text) {
		if bytes.HasSuffix(line, []byte("\n")) { // else it is still being written
			var r request
			must(t, json.Unmarshal(line, &r))
			all = append(all, r)
		}
	}
	return all
}
