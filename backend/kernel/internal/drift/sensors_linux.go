package drift

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/backend/kernel/internal/failure"
	"github.com/podenroll/podenroll/backend/kernel/internal/fsread"
	"github.com/podenroll/podenroll/backend/kernel/internal/netns"
	"github.com/podenroll/podenroll/backend/kernel/internal/rtnl"
)

// sensors is all that one Run holds.
type sensors struct {
	host    *netns.Netns
	events  *rtnl.Events
	inotify inotify
	root    string
	// rootSeen changes when the pin folder is moved, or hidden by a mount.
	rootSeen fileID
	holdings *Holdings

	pods map[string]*watchedPod
	// These give the UID for what an event names.
	byNetns map[rtnl.NetnsID]string
	byPeer  map[int]string
	byWatch map[int]string
}

type watchedPod struct {
	sandboxes []Sandbox
	links     []heldLink
	watches   []int
	// missing has the folders that could not be watched, since they did not exist.
	missing []string
}

type fileID struct{ device, inode uint64 }

// idOf returns zero for a file that does not exist.
func idOf(path string) fileID {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return fileID{}
	}
	return fileID{stat.Dev, stat.Ino}
}

func exists(path string) bool { return idOf(path) != fileID{} }

func openSensors(host *netns.Netns, root string, holdings *Holdings) (*sensors, error) {
	s := &sensors{
		host: host, root: root, rootSeen: idOf(root), holdings: holdings,
		pods: map[string]*watchedPod{}, byNetns: map[rtnl.NetnsID]string{}, byPeer: map[int]string{}, byWatch: map[int]string{},
	}
	err := host.Run(func() (err error) {
		s.events, err = rtnl.Listen()
		return err
	})
	if err != nil {
		return nil, err
	}
	s.inotify, err = openInotify()
	if err != nil {
		s.events.Close()
		return nil, err
	}
	return s, nil
}

func (s *sensors) close() {
	for uid := range s.pods {
		s.forget(uid)
	}
	s.inotify.close()
	s.events.Close()
}

// set watches a pod anew, and takes what it finds for the right state.
func (s *sensors) set(uid string, sandboxes []Sandbox) error {
	earlier := s.unset(uid)
	pod := &watchedPod{sandboxes: sandboxes}
	s.pods[uid] = pod
	defer func() { pod.links = s.holdings.carryOver(uid, earlier, pod.links) }()
	for _, sandbox := range sandboxes {
		if id, known := sandbox.Number.ID(); known {
			s.byNetns[id] = uid
		}
		for _, peer := range sandbox.Peers {
			s.byPeer[peer] = uid
		}
		for _, folder := range sandbox.Folders {
			err := s.watchFolder(uid, folder)
			if fsread.IsGone(err) {
				pod.missing = append(pod.missing, folder)
			} else if err != nil {
				return failure.During("watch a pod's pins", err)
			}
		}
	}
	return nil
}

// watchFolder opens the links only once the folder is watched, so that no pin goes unseen.
func (s *sensors) watchFolder(uid, folder string) error {
	pod := s.pods[uid]
	watch, err := s.inotify.add(folder)
	if err != nil {
		return err
	}
	pod.watches = append(pod.watches, watch)
	s.byWatch[watch] = uid
	files, err := os.ReadDir(folder)
	for _, file := range files {
		if !file.Type().IsRegular() {
			continue // no pin
		}
		held, err := s.holdings.hold(folder + "/" + file.Name())
		if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
			return err
		}
		if err == nil { // a pin that is gone, or is no link, is for the check to judge
			pod.links = append(pod.links, held)
		}
	}
	return err
}

// forget stops watching a pod.
func (s *sensors) forget(uid string) { s.holdings.forget(uid, s.unset(uid)) }

// unset takes down a pod's sensors, but for its links, which it hands to the caller.
func (s *sensors) unset(uid string) []heldLink {
	pod := s.pods[uid]
	if pod == nil {
		return nil
	}
	delete(s.pods, uid)
	for _, watch := range pod.watches {
		s.inotify.remove(watch)
		delete(s.byWatch, watch)
	}
	for _, sandbox := range pod.sandboxes {
		if id, known := sandbox.Number.ID(); known {
			release(s.byNetns, id, uid)
		}
		for _, peer := range sandbox.Peers {
			release(s.byPeer, peer, uid)
		}
	}
	return pod.links
}

// release leaves a key alone that has gone to another owner.
func release[K, V comparable](owners map[K]V, key K, owner V) {
	if owners[key] == owner {
		delete(owners, key)
	}
}

// read adds the pods to suspects for which a sensor has gone off.
func (s *sensors) read(suspects map[string]bool) error {
	lostEvents, err := s.readEvents(suspects)
	if err != nil {
		return err
	}
	watches, lostWatches, err := s.inotify.read()
	if err != nil {
		return err
	}
	for _, watch := range watches {
		if uid, known := s.byWatch[watch]; known {
			suspects[uid] = true
		}
	}
	rootBefore := s.rootSeen
	s.rootSeen = idOf(s.root)
	suspectAll := lostEvents || lostWatches || s.rootSeen != rootBefore
	for uid, pod := range s.pods {
		if suspectAll || slices.ContainsFunc(pod.links, heldLink.needsALook) || slices.ContainsFunc(pod.missing, exists) {
			suspects[uid] = true
		}
	}
	return nil
}

func (s *sensors) readEvents(suspects map[string]bool) (lost bool, err error) {
	events, lost, err := s.events.Read()
	if err != nil || len(events) == 0 {
		return lost, err
	}
	// The host may come to have a number for itself, which its own events then bear.
	self, err := s.host.IDOf(s.host)
	for _, event := range events {
		uid, known := s.byNetns[event.Netns]
		if event.Netns == rtnl.NoNetnsID || event.Netns == self {
			uid, known = s.byPeer[event.Index]
		}
		if known {
			suspects[uid] = true
		}
	}
	return lost, failure.During("identify the host's namespace", err)
}
