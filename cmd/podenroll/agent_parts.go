package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/podenroll/podenroll/backend"
	"github.com/podenroll/podenroll/backend/kernel"
	"github.com/podenroll/podenroll/internal/plans"
)

// parsePart reads one --part.
func parsePart(text string) (kernel.ObjectPart, error) {
	name, programs, _ := strings.Cut(text, "=")
	part := kernel.ObjectPart{Name: name}
	fields := map[string]*string{"inbound": &part.Inbound, "outbound": &part.Outbound, "cgroup": &part.Cgroup}
	for entry := range strings.SplitSeq(programs, ",") {
		kind, program, _ := strings.Cut(entry, ":")
		field := fields[kind]
		switch {
		case field == nil || program == "":
			return part, errors.New("want NAME=KIND:PROGRAM, where KIND is inbound, outbound or cgroup")
		case *field != "":
			return part, fmt.Errorf("it has two %s programs: give each a part of its own", kind)
		}
		*field = program
	}
	if _, builtIn := backend.BuiltIn(name); builtIn || name == "ip-map" {
		return part, fmt.Errorf("the name %q belongs to the part that other flags make", name)
	}
	return part, plans.CheckName(name)
}

func parseParts(texts []string) (parts []kernel.ObjectPart, err error) {
	for _, text := range texts {
		part, err := parsePart(text)
		if err != nil {
			return nil, fmt.Errorf("--part %q: %w", text, err)
		}
		if slices.ContainsFunc(parts, func(earlier kernel.ObjectPart) bool { return earlier.Name == part.Name }) {
			return nil, fmt.Errorf("--part %q: the name is given twice; join one part's programs with commas", text)
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// load opens the kernel backend with the object's programs.
func (o *dataplaneOptions) load(config kernel.Config) (*kernel.Backend, error) {
	named, err := parseParts(o.parts)
	if err != nil {
		return nil, err
	}
	return kernel.LoadParts(o.object, kernel.ObjectParts{IPMap: o.ipMap, Named: named}, o.addTo(config))
}
