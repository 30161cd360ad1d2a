package replay

import (
	"fmt"
	"slices"
	"strings"

	"github.com/podenroll/podenroll/replay/internal/cluster"
)

// selectPods returns the pods that a step is about. If there is none, the play fails.
func (p *player) selectPods(selector string) []*pod {
	pods := p.matching(selector)
	if len(pods) == 0 {
		p.fail(nil, Failure{Message: p.noMatch(selector)})
	}
	return pods
}

// matching returns the newest pod of each name that fits a selector.
func (p *player) matching(selector string) []*pod {
	if !strings.Contains(selector, "*") {
		if named := p.cluster.ByName(selector); named != nil {
			return []*pod{p.pod(named)}
		}
		return nil
	}
	var pods []*pod
	for _, newest := range p.cluster.Newest() {
		if matches(selector, newest.Name) {
			pods = append(pods, p.pod(newest))
		}
	}
	return pods
}

func (p *player) anyMatches(selector string) bool {
	fits := func(pod *cluster.Pod) bool { return matches(selector, pod.Name) }
	return p.cluster.ByName(selector) != nil || slices.ContainsFunc(p.cluster.Newest(), fits)
}

func (p *player) noMatch(selector string) string {
	message := fmt.Sprintf("no pod matches %q", selector)
	newest := p.cluster.Newest()
	names := make([]string, min(len(newest), 1000))
	for i := range names {
		names[i] = newest[i].Name
	}
	if near := nearest(selector[:min(len(selector), 200)], names); near != "" {
		message += fmt.Sprintf("; did you mean %q?", near)
	}
	return message
}

// matches reports whether name fits a pattern in which * is any run of characters.
func matches(pattern, name string) bool {
	literal, pattern, more := strings.Cut(pattern, "*")
	if !more {
		return name == literal
	}
	name, ok := strings.CutPrefix(name, literal)
	for ok {
		literal, pattern, more = strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(name, literal)
		}
		_, name, ok = strings.Cut(name, literal)
	}
	return false
}
