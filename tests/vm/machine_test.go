//go:build vm

package vm

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// hostPrograms are copied into the guest, with their libraries.
var hostPrograms = []string{"busybox", "ip", "rdma", "fusermount3"}

// clock is what drives the guest's time, as arguments to QEMU.
type clock []string

var (
	hostClock clock
	// instructionClock counts a nanosecond for each instruction and skips idle time,
	// so a busy host changes nothing that the guest can see. It is slower to emulate.
	instructionClock = clock{"-icount", "shift=0,sleep=off"}
)

// boot runs the guest's tests with these arguments. It returns what they printed,
// and what the kernel did.
func boot(t *testing.T, guestTime clock, args ...string) (output, console string) {
	for _, tool := range append([]string{"qemu-system-x86_64", "apt-get", "cpio", "gcc"}, hostPrograms...) {
		if _, err := exec.LookPath(tool); err != nil {
			t.Fatalf("%v; install qemu-system-x86 busybox-static iproute2 fuse3 cpio xz-utils gcc libibumad-dev", err)
		}
	}
	dir, kernelDir := t.TempDir(), kernel(t)
	root := filepath.Join(dir, "root")
	buildRoot(t, root, kernelDir, append(args, "-test.v=test2json", "-test.timeout=0"))
	run(t, root, "sh", "-c", "find . | cpio --quiet -o -H newc -R 0:0 > ../initramfs")

	ctx := t.Context()
	if deadline, ok := t.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-15*time.Second)) // in time to say how far it got
		defer cancel()
	}
	// One processor, because Soft-RoCE may reorder packets between two.
	qemu := exec.CommandContext(ctx, "qemu-system-x86_64",
		"-accel", "tcg", "-smp", "1", "-m", "1G", "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
		"-serial", "file:console", "-serial", "file:output",
		"-kernel", filepath.Join(kernelDir, "vmlinuz"), "-initrd", "initramfs",
		"-append", "console=ttyS0 loglevel=5 panic=-1 no_timer_check tsc=reliable nowatchdog mitigations=off init_on_alloc=0 cryptomgr.notests")
	qemu.Args = append(qemu.Args, guestTime...)
	qemu.Dir = dir
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if out, err := qemu.CombinedOutput(); err != nil {
		t.Errorf("qemu: %v\n%s", err, out)
	}
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(dir, name))
		check(t, err)
		return strings.ReplaceAll(string(text), "\r", "")
	}
	return read("output"), read("console")
}

// buildRoot lays out the guest's file system.
func buildRoot(t *testing.T, root, kernelDir string, args []string) {
	bin := filepath.Join(root, "bin")
	check(t, os.MkdirAll(bin, 0o755))
	goTool := []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64", "go"}
	run(t, "", "env", append(goTool, "test", "-c", "-tags=vm", "-ldflags=-s", "-o", filepath.Join(bin, "guest"), "./guest")...)
	run(t, "", "env", append(goTool, "build", "-ldflags=-s", "-o", bin, "madfs/cmd/madfs")...)
	run(t, "", "gcc", "-O2", "-Wall", "-Werror", "-o", filepath.Join(bin, "peer"), "testdata/peer.c", "-libumad")
	for _, name := range hostPrograms {
		path, err := exec.LookPath(name)
		check(t, err)
		copyFile(t, path, filepath.Join(bin, name))
	}
	for _, name := range append([]string{"peer"}, hostPrograms...) {
		libraries, _ := exec.Command("ldd", filepath.Join(bin, name)).Output() // fails on a static program
		for _, path := range regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1) {
			copyFile(t, path, filepath.Join(root, path))
		}
	}
	copyFile(t, "testdata/init", filepath.Join(root, "init"))
	check(t, os.CopyFS(filepath.Join(root, "modules"), os.DirFS(filepath.Join(kernelDir, "modules"))))
	check(t, os.WriteFile(filepath.Join(root, "arguments"), []byte(strings.Join(args, "\n")), 0o644))
	run(t, root, "chmod", "-R", "a+rX", ".")
}

func copyFile(t *testing.T, from, to string) {
	if _, err := os.Stat(to); !errors.Is(err, fs.ErrNotExist) {
		return
	}
	content, err := os.ReadFile(from)
	check(t, err)
	check(t, os.MkdirAll(filepath.Dir(to), 0o755))
	check(t, os.WriteFile(to, content, 0o755))
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "LC_ALL=C")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
