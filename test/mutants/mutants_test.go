package main

import (
	"go/parser"
	"go/token"
	"slices"
	"testing"
)

func TestEveryMutantStillApplies(t *testing.T) {
	for _, m := range slices.Concat(mutants, planMutants) {
		files, err := m.apply("../..")
		if err != nil {
			t.Errorf("%s: %v", m.name, err)
		}
		for name, text := range files {
			if _, err := parser.ParseFile(token.NewFileSet(), name, text, 0); err != nil {
				t.Errorf("%s: %v", m.name, err)
			}
		}
	}
}

func TestAMutantThatMatchesNothingIsRefused(t *testing.T) {
	if _, err := one("stale", setup, "no such code", "").apply("../.."); err == nil {
		t.Error("no error")
	}
}
