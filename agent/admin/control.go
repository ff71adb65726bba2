package admin

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/edgespool/edgespool/agent/internal/loop"
)

const (
	controlName = "control"
	// The file keeps its size and is overwritten in place, which a full disk allows.
	controlSize   = 256
	republishWait = time.Second

	pathHello   = "/api/hello"
	pathPing    = "/api/ping"
	proofHeader = "Edgespool-Proof"
)

// A control tells whoever can read the spool's folder how to reach its agent.
type control struct {
	Address string `json:"address,omitempty"`
	Token   string `json:"token,omitempty"`
	// Proof is the agent's answer to the token. After a kill, any program may have taken the port.
	Proof string `json:"proof,omitempty"`
}

// abstractPrefix starts the name of a Unix socket that has no file. So it needs no room on a full disk, leaves
// nothing behind, and works whatever the spool's path and file system are. Only Linux has such sockets.
const abstractPrefix = "@edgespool-"

// listenForCommands opens the control channel; with noPort, it opens no port where there is another way.
func listenForCommands(noPort bool) (net.Listener, error) {
	if noPort && runtime.GOOS == "linux" {
		return net.Listen("unix", abstractPrefix+rand.Text())
	}
	return net.Listen("tcp", "127.0.0.1:0")
}

// transport never uses a proxy, and never redirects.
func (c control) transport() *http.Transport {
	network := "tcp"
	if strings.HasPrefix(c.Address, abstractPrefix) {
		network = "unix"
	}
	return &http.Transport{
		DisableKeepAlives: true, ResponseHeaderTimeout: 5 * time.Minute,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, c.Address)
		},
	}
}

// handler serves the API to those who have the token, and proves to them that it is the agent.
func (c control) handler(a *api) http.Handler {
	g, next := authenticator{token: c.Token}, a.handler(func(*http.Request) role { return owner })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.roleOf(r) != owner {
			refuse(w, anonymous)
			return
		}
		w.Header().Set(proofHeader, c.Proof)
		if r.URL.Path == pathPing {
			a.Intake.Live()
			writeJSON(w, http.StatusOK, a.Verdict())
		} else if r.URL.Path != pathHello {
			next.ServeHTTP(w, r)
		}
	})
}

// publish writes the file. The function that it returns keeps trying if that failed, and blanks the file once ctx ends.
func (c control) publish(ctx context.Context, dir string, log *slog.Logger) (maintain func()) {
	err := c.write(dir)
	if err != nil {
		log.Warn("commands such as status cannot reach this agent until the spool's folder can be written", "error", err)
	}
	return func() {
		for err != nil {
			if !loop.Sleep(ctx, republishWait) {
				return
			}
			err = c.write(dir)
		}
		<-ctx.Done()
		_ = control{}.write(dir) // A stale file does no harm.
	}
}

func (c control) write(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	file, err := root.OpenFile(controlName, os.O_WRONLY|os.O_CREATE, 0o600)
	if errors.Is(err, fs.ErrPermission) && root.Remove(controlName) == nil {
		// An agent that once ran as another user left it.
		file, err = root.OpenFile(controlName, os.O_WRONLY|os.O_CREATE, 0o600)
	}
	if err != nil {
		return err
	}
	// A copied folder may have opened the file to others. Some file systems have no modes to set.
	_ = file.Chmod(0o600)
	text, _ := json.Marshal(c) // Strings always encode.
	_, err = file.Write(append(text, bytes.Repeat([]byte{' '}, controlSize-len(text))...))
	return errors.Join(err, file.Close())
}

// readControl gives an empty control for a file that is missing, blank or half written.
func readControl(dir string) (control, error) {
	file, err := os.OpenInRoot(dir, controlName)
	if errors.Is(err, fs.ErrNotExist) {
		return control{}, nil
	}
	if err != nil {
		return control{}, err
	}
	defer file.Close()
	var c control
	if json.NewDecoder(file).Decode(&c) != nil || !IsLoopback(c.Address) && !strings.HasPrefix(c.Address, abstractPrefix) {
		return control{}, nil
	}
	return c, nil
}
