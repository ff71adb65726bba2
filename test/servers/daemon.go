package servers

// A daemon gives a server of one process its Start, Stop, Kill and Log.
type daemon struct {
	process *process
	ready   func() error
}

// Start brings the server back on the same ports and data, and returns once it answers.
func (d *daemon) Start(t TB) {
	t.Helper()
	must(t, launch(d.ready, d.process))
}

// Stop shuts the server down in good order, and returns once it has ended.
func (d *daemon) Stop(t TB) {
	t.Helper()
	must(t, d.process.stop())
}

// Kill ends the server as a crash would.
func (d *daemon) Kill() { d.process.kill() }

// PID is that of the server's first process, in its present run.
func (d *daemon) PID() int { return d.process.cmd.Process.Pid }

// Log returns what the server has logged, in all its runs.
func (d *daemon) Log() string { return d.process.log() }
