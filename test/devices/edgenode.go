// Package devices plays the devices that tests of the built agent talk to.
package devices

import (
	"bufio"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/edgespool/edgespool/test/agentproc"
	"github.com/edgespool/edgespool/test/servers"
)

//go:embed node.js
var nodeScript string

//go:embed press.js
var pressScript string

// An EdgeNode is a Sparkplug node on Eclipse Tahu's client. node.js lists what it does and says.
type EdgeNode struct {
	t     *testing.T
	in    io.WriteCloser
	lines chan string
}

// EdgeNodeOptions describe a node. Only URL is required.
type EdgeNodeOptions struct {
	// URL is the broker's, with any login.
	URL string
	// PrimaryHost is the one that the node waits for.
	PrimaryHost string
	// CAFile holds the authority that signed the broker's certificate.
	CAFile string
}

// StartEdgeNode starts a node that lives until the test ends.
func StartEdgeNode(t *testing.T, opts EdgeNodeOptions) *EdgeNode {
	t.Helper()
	return startNode(t, nodeScript, opts)
}

// StartPress starts a node that obeys commands. press.js lists its metrics.
func StartPress(t *testing.T, url string) *EdgeNode {
	t.Helper()
	return startNode(t, pressScript, EdgeNodeOptions{URL: url})
}

func startNode(t *testing.T, script string, opts EdgeNodeOptions) *EdgeNode {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), servers.Client(t, "tahu", "node"), "--eval", script, opts.URL, opts.PrimaryHost)
	cmd.Stderr, cmd.Env = os.Stderr, append(os.Environ(), "NODE_EXTRA_CA_CERTS="+opts.CAFile)
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	n := &EdgeNode{t, in, make(chan string, 100)}
	go func() {
		defer close(n.lines)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			n.lines <- lines.Text()
		}
	}()
	return n
}

// Do gives the node commands.
func (n *EdgeNode) Do(commands ...any) {
	for _, command := range commands {
		fmt.Fprintln(n.in, command)
	}
}

// Await returns once the node has said the word.
func (n *EdgeNode) Await(word string) {
	n.t.Helper()
	for timeout := time.After(agentproc.Patience); ; {
		select {
		case line, running := <-n.lines:
			if !running {
				n.t.Fatalf("the node ended before it said %q", word)
			}
			if line == word {
				return
			}
		case <-timeout:
			n.t.Fatalf("the node did not say %q", word)
		}
	}
}

// Die ends the node without a goodbye, so that the broker sends its will.
func (n *EdgeNode) Die() { _ = n.in.Close() }
