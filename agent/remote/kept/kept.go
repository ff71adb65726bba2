// Package kept reads what a gateway keeps of its configuration from a centre. Package remote writes it, and
// agent/FORMAT.md gives the layout.
package kept

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/edgespool/edgespool/agent/remote/signed"
)

// A signed file names at most MaxFiles others, of MaxFile bytes each and MaxTotal together.
const (
	MaxFiles = 100
	MaxFile  = 4 << 20
	MaxTotal = 16 << 20
)

// A Version is one signed configuration.
type Version struct {
	// ID and Signed are those of its signature.
	ID     string `json:"id"`
	Signed int64  `json:"signed"`
	// Name and Hash are those of the signed file.
	Name string `json:"name"`
	Hash string `json:"hash"`
}

func (v *Version) String() string { return v.ID + " of " + signed.Date(v.Signed) }

// A Try is a version that is not yet known to be good.
type Try struct {
	Version
	// Restarts counts the agent's starts since the try began.
	Restarts int `json:"restarts"`
	// Began is when the last good configuration gave way.
	Began time.Time `json:"began,omitzero"`
	// Reaching lists what the last good configuration was reaching, as in "sink db", and Idle its other parts.
	Reaching []string `json:"reaching,omitempty"`
	Idle     []string `json:"idle,omitempty"`
	// Busy lists the inputs that were steadily making records.
	Busy []string `json:"busy,omitempty"`
	// Changed lists the idle sinks whose settings the version changes. It must reach those too.
	Changed []string `json:"changed,omitempty"`
}

// A Mark remembers a valid signature, so that no older one is taken.
type Mark struct {
	ID     string `json:"id"`
	Signed int64  `json:"signed"`
	// Void says that its date has turned out to be wrong.
	Void bool `json:"void,omitempty"`
}

// A Failure is the record of the last version that was rolled back.
type Failure struct {
	ID    string `json:"id"`
	Tries int    `json:"tries"`
	// Strikes counts those of the tries that no outage can excuse.
	Strikes int    `json:"strikes"`
	Reason  string `json:"reason"`
}

// State is replaced as a whole, and names only versions whose files are on disk.
type State struct {
	Good *Version `json:"good,omitempty"`
	// Previous was good before Good, and runs again if Good keeps crashing the agent. Crashes counts those in a row.
	Previous *Version `json:"previous,omitempty"`
	Crashes  int      `json:"crashes,omitempty"`
	// Trial runs in place of Good.
	Trial *Try `json:"trial,omitempty"`
	// Checking is being read and applied, which may crash the agent.
	Checking *Try     `json:"checking,omitempty"`
	Failed   *Failure `json:"failed,omitempty"`
	// Refused says why what the source offers does not run.
	Refused string `json:"refused,omitempty"`
	// Marks, the latest last, are of signatures by Key.
	Key   string `json:"key,omitempty"`
	Marks []Mark `json:"marks,omitempty"`
}

// A Folder holds the State, and a folder for each version.
type Folder string

// In returns the folder that goes with a spool.
func In(spoolDir string) Folder { return Folder(filepath.Join(spoolDir, "remote")) }

// StateFile is the path of the State.
func (f Folder) StateFile() string { return filepath.Join(string(f), "state.json") }

// Signed is the path of a version's signed file.
func (f Folder) Signed(id string) string { return filepath.Join(string(f), id, "signed.yaml") }

// File is the path of a file that a version names.
func (f Folder) File(id, name string) string {
	return filepath.Join(string(f), id, "files", filepath.FromSlash(name))
}

// State returns the zero value if nothing has been kept yet.
func (f Folder) State() (State, error) {
	var s State
	text, err := os.ReadFile(f.StateFile())
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	if err := json.Unmarshal(text, &s); err != nil {
		return State{}, fmt.Errorf("%s is damaged: %w", f.StateFile(), err)
	}
	return s, nil
}

// Read returns a kept file if it still has its hash.
func Read(path, hash string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err == nil && signed.Hash(data) != hash {
		return nil, fmt.Errorf("%s is not as it was signed", path)
	}
	return data, err
}

// A Summary is what the status and the centre show.
type Summary struct {
	// Running is the id of the version in use, or empty while the local file stands alone.
	Running string `json:"running"`
	Signed  string `json:"signed,omitempty"`
	OnTrial bool   `json:"on_trial"`
	Refused string `json:"refused"`
	// Error says why the source could not be asked the last time.
	Error string `json:"error"`
}

// Summary describes the state of an agent that runs this version, which may be nil.
func (s *State) Summary(running *Version) Summary {
	if running == nil {
		return Summary{Refused: s.Refused}
	}
	return Summary{Running: running.ID, Signed: signed.Date(running.Signed), OnTrial: s.Good == nil || s.Good.ID != running.ID, Refused: s.Refused}
}

// Config names the running configuration in a few words.
func (s Summary) Config() string {
	switch {
	case s.Running == "":
		return "local"
	case s.OnTrial:
		return s.Running + " of " + s.Signed + ", on trial"
	}
	return s.Running + " of " + s.Signed
}
