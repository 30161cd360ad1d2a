package style

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// A reader takes a header for a question, and misses a change of state in it.
func TestNoHeaderAssignsToAField(t *testing.T) {
	found, files := headersThatAssign(t, os.DirFS("../.."))
	if files == 0 {
		t.Fatal("no Go file was read")
	}
	for _, at := range found {
		t.Errorf("%s: the header of an if or a switch assigns to a field; give the assignment a line of its own", at)
	}
}

func TestHeadersThatAssignAreFound(t *testing.T) {
	for statement, want := range map[string]int{
		"if p.a = 1; ok {}":                 1,
		"if ok {} else if p.a = 1; ok {}":   1,
		"if _, p.err = f(); ok {}":          1,
		"if p.a += 2; ok {}":                1,
		"if p.a++; ok {}":                   1,
		"if p.a[k] = 1; ok {}":              1,
		"if (*p.a) = 1; ok {}":              1,
		"if list[0].a = 1; ok {}":           1,
		"switch p.a = 1; {}":                1,
		"switch p.a = 1; v.(type) {}":       1,
		"go func() { if p.a = 1; ok {} }()": 1,

		"if a := p.a; ok {}":       0,
		"if a = p.a; ok {}":        0,
		"if local[p.a] = 1; ok {}": 0,
		"if ok { p.a = 1 }":        0,
		"switch a := p.a; a {}":    0,
	} {
		file := &fstest.MapFile{Data: []byte("package p\nfunc f() {\n" + statement + "\n}")}
		if found, _ := headersThatAssign(t, fstest.MapFS{"p/p.go": file}); len(found) != want {
			t.Errorf("%s: found %v, want %d", statement, found, want)
		}
	}
}

// headersThatAssign returns the place of each offending header in a tree, and the
// number of Go files that it read.
func headersThatAssign(t *testing.T, tree fs.FS) (found []token.Position, files int) {
	t.Helper()
	positions := token.NewFileSet()
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name == ".git":
			return fs.SkipDir
		case entry.IsDir() || !strings.HasSuffix(name, ".go"):
			return nil
		}
		source, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(positions, name, source, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		files++
		for node := range ast.Preorder(file) {
			if slices.ContainsFunc(targets(header(node)), isField) {
				found = append(found, positions.Position(node.Pos()))
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found, files
}

// header returns the statement in the header of an if or a switch, or nil.
func header(node ast.Node) ast.Stmt {
	switch n := node.(type) {
	case *ast.IfStmt:
		return n.Init
	case *ast.SwitchStmt:
		return n.Init
	case *ast.TypeSwitchStmt:
		return n.Init
	}
	return nil
}

// targets returns what a statement assigns to.
func targets(statement ast.Stmt) []ast.Expr {
	switch s := statement.(type) {
	case *ast.AssignStmt:
		return s.Lhs
	case *ast.IncDecStmt:
		return []ast.Expr{s.X}
	}
	return nil
}

// isField reports whether a target is a field, or is reached through one.
func isField(target ast.Expr) bool {
	switch e := ast.Unparen(target).(type) {
	case *ast.SelectorExpr:
		return true
	case *ast.IndexExpr:
		return isField(e.X)
	case *ast.StarExpr:
		return isField(e.X)
	}
	return false
}
