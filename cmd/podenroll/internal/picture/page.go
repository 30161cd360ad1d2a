package picture

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"path/filepath"
	"strings"

	"github.com/podenroll/podenroll/internal/plain"
	"github.com/podenroll/podenroll/replay"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed draw.js
	drawJS string
	//go:embed page.js
	pageJS string
)

// page is what page.html is filled with.
type page struct {
	Title, File    string
	Recorded, Full bool
	// Failure is empty if the play passed.
	Failure []string
	Summary []string
	// Alarming tells that the recording is truncated, or ends with a pod unenforced.
	Alarming bool
	Drawing  *drawing

	Style      template.CSS
	Script     template.JS
	ScriptHash string
}

// HTML returns the page, for a play that ended as the report tells.
func (p *Picture) HTML(report replay.Report) ([]byte, error) {
	layout, err := template.New("page").Parse(pageHTML)
	if err != nil {
		return nil, err
	}
	// The page's security policy lets this one script run, and nothing load.
	script := strings.ReplaceAll(drawJS+pageJS, "\r\n", "\n")
	hash := sha256.Sum256([]byte(script))
	file := plain.Text(filepath.Base(p.scenario.File))
	data := page{
		Title: cmp.Or(plain.Text(p.scenario.Name), file), File: file,
		Recorded: p.recorded(), Full: p.full, Drawing: p.draw(report),
		Style: template.CSS(pageCSS), Script: template.JS(script), ScriptHash: base64.StdEncoding.EncodeToString(hash[:]),
	}
	data.Drawing.Began = report.Began
	data.Summary = p.Summary
	data.Alarming = report.Truncated || len(report.Unenforced) > 0 && report.Unenforced[0].Still
	if report.Failure != nil {
		brief := *report.Failure
		brief.File, brief.History = file, nil
		for line := range strings.SplitSeq(brief.Error(), "\n") {
			data.Failure = append(data.Failure, plain.Text(strings.NewReplacer("\t", "  ", "\u00a0", " ").Replace(line)))
		}
	}
	var out bytes.Buffer
	err = layout.Execute(&out, data)
	return out.Bytes(), err
}

func (p *Picture) draw(report replay.Report) *drawing {
	f := report.Failure
	switch {
	case p.full:
		return p.layout(p.now.at)
	case f == nil, p.recorded(): // a recording goes on past its difference
		return p.layout(report.Elapsed)
	}
	d := p.layout(report.Elapsed, mark{kind: "failure", text: plain.Text(f.Message)})
	for i, l := range p.lanes {
		d.Lanes[i].Blamed = l.name == f.Pod
	}
	return d
}
