package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// Patience bounds every wait, so that a hang is a failure. It is no measure of speed.
const Patience = 2 * time.Minute

// Mount is a running madfs.
type Mount struct {
	// Dir is the mount, and Port the directory of its first port.
	Dir, Port string
	// Scratch is a directory for the test's own files.
	Scratch string
	Process *os.Process

	command *exec.Cmd
	stderr  bytes.Buffer
	exited  chan struct{}
	stop    func() error
}

// Start mounts with the given flags for as long as the test runs.
func Start(t testing.TB, flags ...string) *Mount {
	t.Helper()
	return StartCommand(t, append([]string{Binary(t)}, flags...)...)
}

// StartCommand is [Start] with the whole command given, less -f and the directory.
func StartCommand(t testing.TB, command ...string) *Mount {
	t.Helper()
	m, err := Launch(command...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := m.Stop(); err != nil {
			t.Error(err)
		}
	})
	return m
}

// Launch is [StartCommand] for a caller that is no test, or that checks Stop's error itself.
func Launch(command ...string) (*Mount, error) {
	scratch, err := os.MkdirTemp("", "madfs-mount-")
	if err != nil {
		return nil, err
	}
	m := &Mount{Dir: filepath.Join(scratch, "mad"), Scratch: scratch, exited: make(chan struct{})}
	m.stop = sync.OnceValue(m.end)
	if err := errors.Join(os.Chmod(scratch, 0o755), os.Mkdir(m.Dir, 0o755)); err != nil {
		return nil, err
	}
	// Readiness comes the way it does to systemd.
	address := &net.UnixAddr{Net: "unixgram", Name: filepath.Join(scratch, "ready")}
	ready, err := net.ListenUnixgram(address.Net, address)
	if err != nil {
		return nil, err
	}
	defer ready.Close()

	m.command = exec.Command(command[0], append(command[1:], "-f", m.Dir)...)
	m.command.Env = append(os.Environ(), "NOTIFY_SOCKET="+address.Name, "GORACE=atexit_sleep_ms=0")
	m.command.Stderr = &m.stderr
	m.command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := m.command.Start(); err != nil {
		return nil, err
	}
	m.Process = m.command.Process
	go func() {
		_ = m.command.Wait() // end reports it
		close(m.exited)
		ready.Close()
	}()
	_ = ready.SetReadDeadline(time.Now().Add(Patience))
	if _, err := ready.Read(make([]byte, 64)); err != nil {
		return nil, errors.Join(errors.New("madfs did not get ready"), m.Stop())
	}
	if ports, _ := filepath.Glob(filepath.Join(m.Dir, "*", "*", "info")); len(ports) > 0 {
		m.Port = filepath.Dir(ports[0])
	}
	return m, nil
}

// Exited is closed when the server's process has ended.
func (m *Mount) Exited() <-chan struct{} { return m.exited }

// Stop ends the server with SIGTERM, and reports anything but a silent success.
func (m *Mount) Stop() error { return m.stop() }

func (m *Mount) end() error {
	_ = m.Process.Signal(syscall.SIGTERM) // it may have gone already
	select {
	case <-m.exited:
	case <-time.After(Patience):
		_ = m.Process.Signal(syscall.SIGQUIT)
		<-m.exited
	}
	var err error
	if state := m.command.ProcessState; !state.Success() || m.stderr.Len() > 0 {
		_ = syscall.Unmount(m.Dir, syscall.MNT_DETACH)
		err = fmt.Errorf("madfs ended with %s:\n%s", state, &m.stderr)
	}
	return errors.Join(err, os.RemoveAll(m.Scratch))
}

// Command prepares a shell, such as "bash" or "busybox sh", to run script in the
// first port's directory, with $MADFS the mount and $SCRATCH the scratch directory.
// When ctx ends, the shell and all that it started are killed.
func (m *Mount) Command(ctx context.Context, shell, script string) *exec.Cmd {
	words := append(strings.Fields(shell), "-c", "cd \"$PORT\" || exit\n"+script)
	command := exec.CommandContext(ctx, words[0], words[1:]...)
	command.Env = append(os.Environ(), "MADFS="+m.Dir, "PORT="+m.Port, "SCRATCH="+m.Scratch, "LC_ALL=C")
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = Patience
	return command
}

// Shell runs a bash script as [Mount.Command] does, with set -eu, and returns its
// standard output. The test fails if the script does.
func (m *Mount) Shell(t testing.TB, script string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	var stderr bytes.Buffer
	command := m.Command(ctx, "bash", "set -eu\n"+script)
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%v (%v) from:\n%.2000s\noutput:\n%.4000s\nerrors:\n%.4000s", err, ctx.Err(), script, out, &stderr)
	}
	return string(out)
}

var scratchFiles atomic.Int64

// File writes content to a new file in the scratch directory, and returns its path.
func (m *Mount) File(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(m.Scratch, fmt.Sprint("file", scratchFiles.Add(1)))
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// Ask sends request lines through a new agent on the first port, and returns its records.
func (m *Mount) Ask(t testing.TB, lines ...string) []Record {
	t.Helper()
	list := m.File(t, strings.Join(lines, "\n")+"\n")
	return Records(t, m.Shell(t, fmt.Sprintf(`agent=%s; mkdir $agent
		cat %s > $agent/send || { cat $agent/error >&2; exit 1; }
		cat $agent/recv; rmdir $agent`, filepath.Base(list), list)))
}
