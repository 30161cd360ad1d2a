package fake

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/internal/fault"
)

// netnsFolder is where every sandbox's path is.
const netnsFolder = "/run/netns/"

// CreateSandbox gives the pod a new network namespace with that many
// interfaces, destroys its old one, and returns the path to it.
func (k *Kernel) CreateSandbox(uid string, ips []netip.Addr, interfaces int) (string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.destroy(k.byUID[uid])
	k.lastCookie++
	ns := &namespace{uid: uid, cookie: k.lastCookie, path: netnsFolder + uid, ips: slices.Clone(ips)}
	if n := k.setAside[uid]; n > 0 {
		ns.path += "." + strconv.Itoa(n)
	}
	for range interfaces {
		ns.addInterface()
	}
	k.byUID[uid], k.byPath[ns.path] = ns, ns
	k.byCookie.set(ns.cookie, ns)
	for _, ip := range ips {
		k.byIP[ip] = append(k.byIP[ip], ns)
	}
	return ns.path, nil
}

func (ns *namespace) addInterface() {
	ns.interfaces = append(ns.interfaces, &netInterface{name: fault.InterfaceName(len(ns.interfaces))})
}

// StartProcess starts a process of the pod in its sandbox. From then on no other
// pod's lookup takes that for its own, whatever IPs it holds.
func (k *Kernel) StartProcess(uid string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	ns := k.byUID[uid]
	if ns == nil {
		return fmt.Errorf("start a process of %q: %w", uid, backend.ErrNoSandbox)
	}
	ns.hasProcess = true
	return nil
}

// SetAside lets the pod's sandbox linger, and returns its cookie, or zero if it
// has none. The pod's next sandbox gets another path. The error is always nil.
func (k *Kernel) SetAside(uid string) (uint64, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.setAside == nil {
		k.setAside = map[string]int{}
	}
	k.setAside[uid]++
	ns := k.byUID[uid]
	if ns == nil {
		return 0, nil
	}
	delete(k.byUID, uid)
	return ns.cookie, nil
}

// DestroySandbox destroys the pod's namespace. Its links die; their pins and
// its map entry stay.
func (k *Kernel) DestroySandbox(uid string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.destroy(k.byUID[uid])
	return nil
}

// DestroyAside is [Kernel.DestroySandbox] for a sandbox that was set aside.
func (k *Kernel) DestroyAside(_ string, cookie uint64) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.destroy(k.byCookie.get(cookie))
	return nil
}

// destroy takes nil for a sandbox that is already gone.
func (k *Kernel) destroy(ns *namespace) {
	if ns == nil {
		return
	}
	for _, iface := range ns.interfaces {
		iface.xdp.detachAll(func(*link) bool { return true })
		iface.tc.detachAll(func(*link) bool { return true })
	}
	for _, ip := range ns.ips {
		k.byIP[ip] = slices.DeleteFunc(k.byIP[ip], func(holder *namespace) bool { return holder == ns })
		if len(k.byIP[ip]) == 0 {
			delete(k.byIP, ip)
		}
	}
	if k.byUID[ns.uid] == ns {
		delete(k.byUID, ns.uid)
	}
	delete(k.foreignOnHost, ns.cookie)
	k.byCookie.set(ns.cookie, nil)
	delete(k.byPath, ns.path)
}
