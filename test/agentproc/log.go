package agentproc

import (
	"strings"
	"sync"
)

// Log returns what the agent has logged, in all its runs.
func (a *Agent) Log() string {
	text, _ := a.log.since(0)
	return text
}

// LogTail is the end of the log, to be appended to a failure's message.
func (a *Agent) LogTail() string {
	lines := strings.Split(strings.TrimSpace(a.Log()), "\n")
	return "\n--- end of the agent's log ---\n" + strings.Join(lines[max(0, len(lines)-40):], "\n")
}

// A logBuffer is in memory, so that it outlasts any fault of the agent's disk.
type logBuffer struct {
	mu    sync.Mutex
	text  strings.Builder
	grown chan struct{}
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.grown != nil {
		close(b.grown)
		b.grown = nil
	}
	return b.text.Write(p)
}

// since also returns a channel that the next write closes.
func (b *logBuffer) since(offset int) (string, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.grown == nil {
		b.grown = make(chan struct{})
	}
	return b.text.String()[offset:], b.grown
}
