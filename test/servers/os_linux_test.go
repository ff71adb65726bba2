package servers

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"
)

func TestKilledTestBinaryLeavesNothingBehind(t *testing.T) {
	const childVariable = "EDGESPOOL_TEST_SERVERS_CHILD"
	if os.Getenv(childVariable) != "" {
		m := StartMosquitto(t, MosquittoOptions{})
		fmt.Println(m.Addr, m.process.dir)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	fetched(t, "mosquitto", "mosquitto")
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVariable+"=1")
	stdin, err := child.StdinPipe()
	must(t, err)
	defer func() { _ = stdin.Close() }()
	stdout, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	var addr, dir string
	_, err = fmt.Fscanln(bufio.NewReader(stdout), &addr, &dir)
	must(t, err)
	must(t, accepting(addr))

	must(t, child.Process.Kill())
	_ = child.Wait()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		_, err := os.Stat(dir)
		folder, broker := err == nil, accepting(addr) == nil
		if !folder && !broker {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("folder left: %v, broker left: %v", folder, broker)
		}
	}
}
