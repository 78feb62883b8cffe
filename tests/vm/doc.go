// Package vm runs madfs on a real Linux kernel, with no HCA and no privilege. It
// boots Debian's kernel under QEMU, by software emulation and with no network card,
// and runs the tests of package guest there on two Soft-RoCE ports.
//
//	go test -tags vm ./tests/vm/
//	go test -tags vm ./tests/vm/ -v -guest Mount/Hot          # some of the guest's tests
//	go test -tags vm ./tests/vm/ -v -run Speed -speed 5000    # beside libibumad
//
// The kernel is that of the package linux-image-amd64, or of the one given by
// -kernel. It is downloaded once and unpacked into the user's cache directory.
package vm
