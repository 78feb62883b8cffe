package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"madfs/fs"
)

// partingTime is how long readers have to collect their last records. With the
// provider still to close, the process is gone within a second.
const partingTime = 600 * time.Millisecond

// mount returns the server, and the function that ends it.
func mount(o *options) (server *fs.Server, unmount func() error, err error) {
	config, err := o.configure()
	if err != nil {
		return nil, nil, err
	}
	if server, err = fs.Mount(o.dir, config); err != nil {
		return nil, nil, errors.Join(err, config.Provider.Close())
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		// A full mount would otherwise let garbage grow to twice the stated limit.
		debug.SetMemoryLimit(fs.MaxQueuedBytes + fs.MaxQueuedBytes/4)
	}
	return server, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), partingTime)
		defer cancel()
		return errors.Join(server.Close(ctx), config.Provider.Close())
	}, nil
}

func notifyOfEndings() chan os.Signal {
	signals := make(chan os.Signal, 1)
	for _, ending := range []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
		// Under nohup a hangup stays ignored, for the command too.
		if ending != syscall.SIGHUP || !signal.Ignored(ending) {
			signal.Notify(signals, ending)
		}
	}
	return signals
}

// serve mounts, and stays until it is unmounted or told to stop.
func serve(o *options) error {
	signals := notifyOfEndings()
	server, unmount, err := mount(o)
	if err != nil {
		return err
	}
	if _, err = daemon.SdNotify(true, daemon.SdNotifyReady); err == nil && isDaemon() {
		err = detach()
	}
	if err == nil {
		select {
		case <-signals:
		case <-server.Unmounted():
		}
	}
	return errors.Join(err, unmount())
}

// serveCommand mounts for as long as a command runs, and returns its exit status.
func serveCommand(o *options) (int, error) {
	signals := notifyOfEndings()
	server, unmount, err := mount(o)
	if err != nil {
		return 0, err
	}
	command := exec.Command(o.command[0], o.command[1:]...)
	command.Env = append(os.Environ(), "MADFS="+server.Path())
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := command.Start(); err != nil {
		fmt.Fprintln(os.Stderr, "madfs:", err)
		const cannotRun, notFound = 126, 127 // as shells have them
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
			return notFound, unmount()
		}
		return cannotRun, unmount()
	}
	go func() {
		for received := range signals {
			// The terminal has sent an interrupt to the command already.
			if received != syscall.SIGINT || !hasTerminal() {
				_ = command.Process.Signal(received) // it may have just ended
			}
		}
	}()
	_ = command.Wait() // the state says how it ended
	return exitStatus(command.ProcessState), unmount()
}

func exitStatus(state *os.ProcessState) int {
	const signalled = 128
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return signalled + int(status.Signal())
	}
	return state.ExitCode()
}

// hasTerminal reports whether the process has a controlling terminal.
func hasTerminal() bool {
	terminal, err := os.Open("/dev/tty")
	if err == nil {
		defer terminal.Close()
	}
	return err == nil
}
