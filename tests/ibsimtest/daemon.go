package ibsimtest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const (
	patience     = 5 * time.Minute // OpenSM takes most of a minute on 10,000 nodes
	pollInterval = 2 * time.Millisecond
)

// toolPath finds the tools that Debian keeps out of an ordinary user's PATH.
func toolPath(name string) string {
	if _, err := exec.LookPath(name); err != nil {
		if path, err := exec.LookPath(filepath.Join("/usr/sbin", name)); err == nil {
			return path
		}
	}
	return name
}

func (f *Fabric) plainCommand(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(toolPath(name), args...)
	cmd.Dir, cmd.Env = f.Dir, f.Env()
	// The signal comes when the starting thread ends. Go ends a thread early only
	// for a goroutine that returns while locked to it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

type daemon struct {
	name   string
	cmd    *exec.Cmd
	exited chan struct{}
}

// startDaemon starts cmd with its output in NAME.out and NAME.err of its directory.
func startDaemon(name string, cmd *exec.Cmd) (*daemon, error) {
	stdout, err := os.Create(filepath.Join(cmd.Dir, name+".out"))
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	stderr, err := os.Create(filepath.Join(cmd.Dir, name+".err"))
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	d := &daemon{name: name, cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // it ends only by being killed, or else await reports it
		close(d.exited)
	}()
	return d, nil
}

// kill uses SIGKILL, since neither daemon has state to save and OpenSM is slow to leave.
func (d *daemon) kill() {
	_ = d.cmd.Process.Kill()
	<-d.exited
}

// await waits for text to appear in the file past offset, and returns what precedes it there.
func (d *daemon) await(file string, offset int64, text string) (string, error) {
	deadline := time.After(patience)
	for pause := pollInterval; ; pause = min(pause+pollInterval, 25*pollInterval) {
		content, _ := os.ReadFile(file) // it may not be there yet
		if before, _, found := bytes.Cut(content[min(offset, int64(len(content))):], []byte(text)); found {
			return string(before), nil
		}
		select {
		case <-d.exited:
			return "", fmt.Errorf("%s has exited: %s", d.name, d.lastWords())
		case <-deadline:
			return "", fmt.Errorf("%s did not say %q in %v: %s", d.name, text, patience, d.lastWords())
		case <-time.After(pause):
		}
	}
}

func (d *daemon) lastWords() []byte {
	const most = 500
	var words []byte
	for _, suffix := range []string{".out", ".err"} {
		content, _ := os.ReadFile(filepath.Join(d.cmd.Dir, d.name+suffix))
		words = append(words, content[max(0, len(content)-most):]...)
	}
	return words
}
