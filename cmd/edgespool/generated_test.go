//go:build !slim

package main

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/edgespool/edgespool/agent/config"
)

func TestTheGeneratedFilesAreCurrent(t *testing.T) {
	for file, command := range map[string]string{
		"configs/" + schemaName:      "schema",
		"docs/reference/keys.md":     "reference keys",
		"docs/reference/commands.md": "reference commands",
	} {
		if _, printed, _ := call("", strings.Fields(command)...); readAll(t, path.Ext(file), file)[file] != printed {
			t.Errorf("%s is out of date; run make schema", file)
		}
	}
}

func TestEveryKeyHasItsMeaning(t *testing.T) {
	for _, section := range config.Parts(catalog()) {
		for _, part := range slices.Concat([]config.Part{section}, section.Types) {
			for _, s := range part.Settings() {
				if s.Help == "" {
					t.Errorf("%s: the key %s has no help tag", part.Title, s.Path)
				}
			}
		}
	}
}

// One value fills both keys, so no value would suit two that differ in type.
func TestNoTypeHasAKeyOfItsSectionWithAnotherMeaning(t *testing.T) {
	for _, section := range config.Parts(catalog()) {
		for _, common := range section.Settings() {
			for _, part := range section.Types {
				for _, own := range part.Settings() {
					if own.Path == common.Path && (own.Type != common.Type || own.Help != common.Help) {
						t.Errorf("%s: the key %s means something else for all %s", part.Title, own.Path, section.Title)
					}
				}
			}
		}
	}
}
