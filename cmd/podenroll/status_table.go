package main

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/podenroll/podenroll/internal/plain"
)

// cell is text in a table. The zero colour is none.
type cell struct {
	text   string
	colour colour
}

func cells(texts ...string) []cell {
	row := make([]cell, len(texts))
	for i, text := range texts {
		row[i].text = text
	}
	return row
}

// withoutColumn takes the column that has a heading out of a table's rows.
func withoutColumn(rows [][]cell, heading string) [][]cell {
	column := slices.Index(rows[0], cell{text: heading})
	for i := range rows {
		rows[i] = slices.Delete(rows[i], column, column+1)
	}
	return rows
}

// table aligns rows of equal length. text/tabwriter would count the colours'
// escapes as width.
func (v *statusView) table(indent string, rows ...[]cell) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i := range row {
			row[i].text = plain.Text(row[i].text)
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i].text))
		}
	}
	for _, row := range rows {
		line := indent
		for i, c := range row {
			padding := strings.Repeat(" ", widths[i]-utf8.RuneCountInString(c.text)+3)
			if c.colour != 0 {
				c.text = paint(v.out, c.colour, c.text)
			}
			line += c.text + padding
		}
		v.text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
}

func (v *statusView) line(text string, c colour) { v.table("", []cell{{text, c}}) }
