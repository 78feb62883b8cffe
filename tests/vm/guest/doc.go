// Package guest holds the tests that package vm runs inside its virtual machine.
// They load modules and remove devices, so anywhere else they do nothing.
//
// The machine has two Soft-RoCE devices joined by a cable: rxe0 at fe80::1, and rxe1
// at fe80::2 and fe80::100 to fe80::10f. It has madfs, busybox, and peer, a program
// on libibumad. Its clock runs on while the host is busy, so no test may depend on
// something happening soon.
package guest
