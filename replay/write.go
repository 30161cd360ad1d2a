package replay

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/podenroll/podenroll/internal/recordfile"
	"github.com/podenroll/podenroll/replay/internal/source"
)

// String returns the step as one line of a file, without the arguments that have
// their default.
func (s *Step) String() string {
	v := verbs[s.Verb]
	if v == nil {
		return quote(s.Verb)
	}
	defaults := NewStep(s.Verb)
	var pairs []string
	bare := ""
	for i, a := range v.args {
		if value := a.write(s); a.required || value != a.write(&defaults) {
			pairs = append(pairs, a.name+": "+value)
			if i == 0 && v.bare {
				bare = value
			}
		}
	}
	switch {
	case len(pairs) == 0:
		return s.Verb
	case len(pairs) == 1 && bare != "":
		return s.Verb + ": " + bare
	}
	return s.Verb + ": {" + strings.Join(pairs, ", ") + "}"
}

// Marshal returns the scenario as a file that [Parse] reads back. It fails for a
// scenario that is invalid, or whose file would be past the size limit.
func (s *Scenario) Marshal() ([]byte, error) {
	if problem := s.validate(); problem != nil {
		return nil, problem
	}
	var b bytes.Buffer
	fmt.Fprintf(&b, "version: %d\n", formatVersion)
	if s.recording.Len() > 0 && s.fileState != recordfile.Unmarked {
		b.WriteString(recordfile.Promise)
	}
	if s.Name != "" {
		fmt.Fprintf(&b, "name: %s\n", quote(s.Name))
	}
	if s.recording.Len() == 0 {
		s.writeSteps(&b)
	} else if err := s.writeRecording(&b); err != nil {
		return nil, err
	}
	if b.Len() > source.MaxSize {
		return nil, fmt.Errorf("the scenario takes %d bytes, more than the limit of 16 MiB", b.Len())
	}
	return b.Bytes(), nil
}

func (s *Scenario) writeSteps(b *bytes.Buffer) {
	set, defaults := s.Settings, DefaultSettings()
	if p := set.Retry; p != defaults.Retry {
		fmt.Fprintf(b, "retry: {initial: %s, factor: %v, fast: %d, period: %s, jitter: %v}\n",
			durationText(p.Initial), p.Factor, p.Fast, durationText(p.Period), p.Jitter)
	}
	if set.Verify != defaults.Verify {
		fmt.Fprintf(b, "verify: %s\n", durationText(set.Verify))
	}
	if set.Timeout != defaults.Timeout {
		fmt.Fprintf(b, "timeout: %s\n", durationText(set.Timeout))
	}
	if set.Workers != defaults.Workers {
		fmt.Fprintf(b, "workers: %d\n", set.Workers)
	}
	if set.Writers != defaults.Writers {
		fmt.Fprintf(b, "writers: %d\n", set.Writers)
	}
	if s.Seed != 1 {
		fmt.Fprintf(b, "seed: %d\n", s.Seed)
	}
	s.writePlans(b)
	b.WriteString("steps:\n")
	for i := range s.Steps {
		fmt.Fprintf(b, "  - %s\n", &s.Steps[i])
	}
}

func (s *Scenario) writePlans(b *bytes.Buffer) {
	if s.Parts != nil {
		fmt.Fprintf(b, "parts: %s\n", partsText(s.Parts))
	}
	if len(s.Plans) > 0 {
		b.WriteString("plans:\n")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Plans)) {
		fmt.Fprintf(b, "  %s: %s\n", quote(name), partsText(s.Plans[name]))
	}
	if s.NoAnnotation {
		b.WriteString("annotation: false\n")
	}
	if s.Observe {
		b.WriteString("mode: observe\n")
	}
}

func partsText(parts []Part) string {
	texts := make([]string, len(parts))
	for i, part := range parts {
		var more string
		if len(part.After) > 0 {
			more += ", after: " + listText(part.After)
		}
		if part.Every > 0 {
			more += ", every: " + durationText(part.Every)
		}
		if part.Durable {
			more += ", durable: true"
		}
		texts[i] = quote(part.Name)
		if more != "" {
			texts[i] = "{name: " + texts[i] + more + "}"
		}
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

func listText(values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = quote(value)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func (s *Scenario) writeRecording(b *bytes.Buffer) error {
	entries, err := s.recording.Entries()
	if err != nil {
		return err
	}
	b.WriteString(recordfile.List)
	b.Write(recordfile.AppendEntries(nil, entries))
	if s.fileState == recordfile.Whole {
		b.WriteString(recordfile.End)
	}
	return nil
}
