package wire

import (
	"bytes"
	"errors"
	"io"
	"net/netip"
	"reflect"
	"strings"
	"testing"
)

// A plugin on a node can be older than the daemon, so this text must stay readable.
func TestVersion1IsFrozen(t *testing.T) {
	const text = `{"version":1,"op":"start","timeoutMillis":5,"network":"n","dropIn":true,"podUID":"u","namespace":"a","name":"b",` +
		`"sandboxID":"s","netnsPath":"/p","ips":["10.0.0.1","fd00::1"],"annotations":{}}` + "\n"
	want := Request{
		Version: 1, Op: OpStart, TimeoutMillis: 5, Network: "n", DropIn: true, PodUID: "u", Namespace: "a", Name: "b", SandboxID: "s", NetnsPath: "/p",
		IPs: []netip.Addr{netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("fd00::1")}, Annotations: map[string]string{},
	}
	if got, err := Read[Request](strings.NewReader(text)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v: read %+v", err, got)
	}
	var written strings.Builder
	if err := Write(&written, want); err != nil || written.String() != text {
		t.Errorf("%v: wrote %s", err, written.String())
	}
	got, err := Read[Response](strings.NewReader(`{"version":1,"ok":true,"error":"e","loadsDropIns":true,"problem":"p"}`))
	if err != nil || got != (Response{Version: 1, OK: true, Error: "e", LoadsDropIns: true, Problem: "p"}) {
		t.Errorf("%v: read %+v", err, got)
	}
}

func TestReadTellsGarbageFromAHangUp(t *testing.T) {
	for text, want := range map[string]error{
		`{"version":9,"op":"start","later":{"a":[1]}}`: nil,
		``:                          io.EOF,
		`{"version":1,"op"`:         io.ErrUnexpectedEOF,
		`GET / HTTP/1.1`:            ErrMalformed,
		`{"op":"start"}`:            ErrMalformed,
		`null `:                     ErrMalformed,
		`[1]`:                       ErrMalformed,
		`{"version":1,"ips":["x"]}`: ErrMalformed,
		`{"version":1,"name":"` + strings.Repeat("x", MaxSize) + `"}`: ErrMalformed,
	} {
		if _, err := Read[Request](strings.NewReader(text)); !errors.Is(err, want) {
			t.Errorf("%.40q: %v, want %v", text, err, want)
		}
	}
}

func TestTheLargestAnnotationsFit(t *testing.T) {
	for size, want := range map[int]error{256 << 10: nil, 512 << 10: ErrMalformed} {
		var buffer bytes.Buffer
		err := Write(&buffer, Request{Version: Version, Annotations: map[string]string{"a": strings.Repeat("<", size)}})
		if err == nil {
			_, err = Read[Request](&buffer)
		}
		if !errors.Is(err, want) {
			t.Errorf("%d bytes: %v, want %v", size, err, want)
		}
	}
}
