package testnet

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/cilium/ebpf"

	"github.com/podenroll/podenroll/backend"
)

var escapedInMarkers = regexp.MustCompile(`[^0-9A-Za-z-]+`)

func escape(uid string) string {
	return escapedInMarkers.ReplaceAllStringFunc(uid, func(run string) (escaped string) {
		for _, c := range []byte(run) {
			escaped += fmt.Sprintf("%%%02X", c)
		}
		return escaped
	})
}

// marker returns the folder that the documented pin layout gives a sandbox.
func (w *world) marker(uid string, cookie uint64) string {
	return fmt.Sprintf("%s/pods/%s@%d", w.pinPath, escape(uid), cookie)
}

// hasFiles reports whether the pin folder has a marker or a note for a sandbox.
func (w *world) hasFiles(uid string, cookie uint64) (bool, error) {
	if _, err := os.Lstat(w.marker(uid, cookie)); !errors.Is(err, os.ErrNotExist) {
		return err == nil, err
	}
	notes, err := filepath.Glob(fmt.Sprintf("%s/notes/%s/*@%d", w.pinPath, escape(uid), cookie))
	return len(notes) > 0, err
}

func (w *world) inMap(cookie uint64) (bool, error) {
	err := w.control.Lookup(&cookie, make([]byte, w.control.ValueSize()))
	if errors.Is(err, ebpf.ErrKeyNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (w *world) Truth(uid string) (backend.Truth, error) {
	truth := backend.Truth{ControlOpaque: w.opts.OpaqueControl, Clean: true, XDP: backend.HookTruth{Unused: w.opts.NoXDP}}
	p := w.pods[uid]
	var watched []uint64
	for _, cookie := range w.cookies[uid] {
		inMap, err := w.inMap(cookie)
		if err != nil {
			return truth, err
		}
		hasFiles, err := w.hasFiles(uid, cookie)
		if err != nil {
			return truth, err
		}
		left, current := inMap || hasFiles, p != nil && p.Cookie == cookie
		exists := current || w.aside[cookie] != nil
		truth.Clean = truth.Clean && !left
		truth.Stale = truth.Stale || left && !exists
		truth.Control = truth.Control || inMap && current
		if left || exists {
			watched = append(watched, cookie)
		}
	}
	w.cookies[uid] = watched
	if p == nil {
		return truth, nil
	}
	err := w.readSandbox(p, &truth)
	truth.Clean = truth.Clean && !truth.Control && truth.XDP.Covered == 0 && truth.TC.Covered == 0
	return truth, err
}

func (w *world) TruthAside(_ string, cookie uint64) (truth backend.Truth, err error) {
	truth.ControlOpaque = w.opts.OpaqueControl
	truth.XDP.Unused = w.opts.NoXDP
	p := w.aside[cookie]
	if p == nil {
		return truth, nil
	}
	truth.Control, err = w.inMap(cookie)
	if err != nil {
		return truth, err
	}
	err = w.readSandbox(p, &truth)
	return truth, err
}

func (w *world) readSandbox(p *Pod, truth *backend.Truth) error {
	truth.Running = true
	truth.Interfaces = len(p.Veths)
	if w.opts.OpaqueControl {
		loopback, err := p.Netlink.LinkByIndex(1)
		if err != nil {
			return err
		}
		truth.Control = loopback.Attrs().Alias == controlAlias
	}
	for i, v := range p.Veths {
		xdp, err := p.XDP(v)
		if err != nil {
			return err
		}
		w.count(&truth.XDP, i == 0, []TCProgram{{ID: xdp}})
		tc, err := w.tcPrograms(p, v)
		if err != nil {
			return err
		}
		w.count(&truth.TC, i == 0, tc)
	}
	return nil
}

// count adds one interface's programs to a HookTruth.
func (w *world) count(truth *backend.HookTruth, first bool, programs []TCProgram) {
	var ours []string
	for _, program := range programs {
		if name, ok := w.names[program.ID]; ok {
			ours = append(ours, name)
		} else if program.ID == w.foreignXDPID || program.ID == w.foreignTCID {
			truth.Foreign++
		}
	}
	if len(ours) > 0 {
		truth.Covered++
	}
	if len(ours) == 1 && w.loads[ours[0]] == w.current {
		truth.Current++
	}
	if len(ours) == 1 && (first || truth.Program == ours[0]) {
		truth.Program = ours[0]
	} else {
		truth.Program = ""
	}
}

func (w *world) Probe(uid string) (bool, error) {
	if seen, err := w.ProbePart(uid, backend.XDP); !seen {
		return false, err
	}
	return w.ProbePart(uid, backend.TC)
}

func (w *world) ProbePart(uid string, part backend.Part) (bool, error) {
	p := w.pods[uid]
	switch {
	case part != backend.XDP && part != backend.TC:
		return false, fmt.Errorf("%s is no hook", part)
	case p == nil || len(p.Veths) == 0 || w.current == nil:
		return false, nil
	case part == backend.XDP && w.opts.NoXDP:
		return true, nil
	case part == backend.XDP && w.current.ownXDP, part == backend.TC && w.current.ownTC:
		return w.probeOwn(p, part)
	}
	for _, v := range p.Veths {
		if seen, err := w.probe(p, v, part); !seen || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (w *world) probeOwn(p *Pod, part backend.Part) (bool, error) {
	var truth backend.Truth
	err := w.readSandbox(p, &truth)
	hooks := truth.TC
	if part == backend.XDP {
		hooks = truth.XDP
	}
	attached := err == nil && hooks.Current == len(p.Veths)
	if !attached || w.own.Probe == nil {
		return attached, err
	}
	return w.own.Probe(p, part)
}

func (w *world) probe(p *Pod, v Veth, part backend.Part) (bool, error) {
	wire, err := p.Wire(v)
	if err != nil {
		return false, err
	}
	direction := FromPod
	if part == backend.XDP {
		direction = ToPod
	}
	xdpBefore, tcBefore, err1 := w.current.Seen()
	leaked, err2 := wire.Exchange(direction)
	xdp, tc, err3 := w.current.Seen()
	seen := part == backend.XDP && xdp > xdpBefore || part == backend.TC && tc > tcBefore
	return seen && !leaked, errors.Join(err1, err2, err3, wire.Close())
}
