package main

import (
	"regexp"
	"strings"
	"testing"
)

// A page is a Markdown file, taken apart as far as the tests of the manual need.
type page struct {
	// prose is the text without its fenced blocks.
	prose string
	// blocks has the text of the fenced blocks, by their language.
	blocks map[string][]string
}

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	codeSpan    = regexp.MustCompile("``.+?``|`[^`]+`")
	wholeTable  = regexp.MustCompile(`(?m)(?:^\|.*\|\n)+`)
)

// readPages returns the manual and the pages for contributors, by path.
func readPages(t *testing.T) map[string]page {
	pages := map[string]page{}
	for path, text := range readAll(t, ".md", "README.md", "ARCHITECTURE.md", "CONTRIBUTING.md", "CHANGELOG.md", "docs", "agent", "spool") {
		p := page{prose: fencedBlock.ReplaceAllString(text, ""), blocks: map[string][]string{}}
		for _, block := range fencedBlock.FindAllStringSubmatch(text, -1) {
			p.blocks[block[1]] = append(p.blocks[block[1]], block[2])
		}
		pages[path] = p
	}
	return pages
}

// codeIn returns what stands between backticks.
func codeIn(text string) (spans []string) {
	for _, span := range codeSpan.FindAllString(text, -1) {
		spans = append(spans, strings.ReplaceAll(strings.Trim(span, "`"), "\n", " "))
	}
	return spans
}

// A tableRow is one line of a table.
type tableRow struct {
	first string
	// cells are by the headings of their columns.
	cells map[string]string
}

// rows returns the rows of the tables whose first heading matches.
func (p page) rows(heading *regexp.Regexp) (rows []tableRow) {
	split := func(line string) []string {
		cells := strings.Split(strings.Trim(strings.ReplaceAll(line, `\|`, "¦"), "|"), "|")
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		return cells
	}
	for _, table := range wholeTable.FindAllString(p.prose, -1) {
		lines := strings.Split(strings.TrimSpace(table), "\n")
		headings := split(lines[0])
		if len(lines) < 2 || !heading.MatchString(headings[0]) {
			continue
		}
		for _, line := range lines[2:] {
			cells := split(line)
			row := tableRow{first: cells[0], cells: map[string]string{}}
			for i := range min(len(cells), len(headings)) {
				row.cells[headings[i]] = cells[i]
			}
			rows = append(rows, row)
		}
	}
	return rows
}

// literalDefaults returns the values that a Default cell spells out, and none that it only describes.
func (r tableRow) literalDefaults() (values []string) {
	for part := range strings.SplitSeq(r.cells["Default"], "; ") {
		if literal := literalDefault.FindStringSubmatch(part); literal != nil {
			values = append(values, literal[1])
		}
	}
	return values
}

var literalDefault = regexp.MustCompile("^`([^`]+)`(?: for `\\w+`)?$")
