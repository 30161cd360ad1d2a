package node

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	nodeName = "node"
	// serviceIP is the kubernetes Service's. qemu forwards it to the API server, so the
	// node needs no kube-proxy.
	serviceIP = "10.96.0.1"
)

// cluster is a control plane on 127.0.0.1.
type cluster struct {
	dir, port    string
	cert         []byte
	kubeletToken string
	admin        kubernetes.Interface
}

func startCluster(t *testing.T, logs string) *cluster {
	c := &cluster{dir: t.TempDir(), port: freePort(t), kubeletToken: rand.Text()}
	c.writeCredentials(t)
	config, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig())
	must(t, err)
	config.QPS = -1
	c.admin, err = kubernetes.NewForConfig(config)
	must(t, err)

	serve := func(name string, args ...string) *process {
		return start(t, filepath.Join(logs, name+".log"), program(name), args...)
	}
	etcd := "http://127.0.0.1:" + freePort(t)
	serve("etcd", "--data-dir="+c.file("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls=http://127.0.0.1:"+freePort(t))
	server := serve("kube-apiserver", "--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--secure-port="+c.port,
		"--advertise-address="+serviceIP, "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
		"--tls-cert-file="+c.file("tls.crt"), "--tls-private-key-file="+c.file("tls.key"), "--cert-dir="+c.dir,
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction",
		"--token-auth-file="+c.file("tokens.csv"), "--allow-privileged",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+c.file("signing.key"), "--service-account-signing-key-file="+c.file("signing.key"))
	eventually(t, "the API server is ready", func() bool {
		server.requireRunning(t)
		return c.admin.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(t.Context()).Error() == nil
	})
	serve("kube-scheduler", "--kubeconfig="+c.kubeconfig(), "--secure-port=0", "--leader-elect=false")
	serve("kube-controller-manager", "--kubeconfig="+c.kubeconfig(), "--secure-port=0", "--leader-elect=false",
		"--root-ca-file="+c.file("tls.crt"), "--flex-volume-plugin-dir="+c.file("flexvolume"))
	return c
}

func (c *cluster) file(name string) string { return filepath.Join(c.dir, name) }

// kubeconfig is the administrator's.
func (c *cluster) kubeconfig() string { return c.file("kubeconfig") }

func (c *cluster) writeCredentials(t *testing.T) {
	cert, key, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", []net.IP{net.ParseIP(serviceIP)}, nil)
	must(t, err)
	c.cert = cert
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	must(t, err)
	adminToken := rand.Text()
	tokens := fmt.Appendf(nil, "%s,admin,admin,system:masters\n%s,system:node:%s,kubelet,system:nodes\n", adminToken, c.kubeletToken, nodeName)

	writeFile(t, c.file("tls.crt"), cert)
	writeFile(t, c.file("tls.key"), key)
	writeFile(t, c.file("signing.key"), signingKey)
	writeFile(t, c.file("tokens.csv"), tokens)
	c.writeKubeconfig(t, c.kubeconfig(), "127.0.0.1:"+c.port, adminToken)
}

func (c *cluster) writeKubeconfig(t *testing.T, path, address, token string) {
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "test",
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: "https://" + address, CertificateAuthorityData: c.cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: token}},
	}, path))
}

func (c *cluster) kubectl(t *testing.T, input []byte, args ...string) string {
	t.Helper()
	cmd := exec.Command(program("kubectl"), "--kubeconfig="+c.kubeconfig(), "--cache-dir="+c.file("cache"))
	cmd.Args = append(cmd.Args, args...)
	cmd.Stdin = bytes.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("kubectl %q: %v\n%s", args, err, output)
	}
	return string(output)
}
