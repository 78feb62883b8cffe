// Package tests checks the built madfs from outside, as its users meet it: through
// shells, beside the stock tools on ibsim with OpenSM, and as packages.
//
// Below it are harness and ibsimtest, which start mounts and fabrics; layout, which
// checks the attribute table against libibmad; vm, which boots a real kernel; and
// bench, which times madfs beside its peers.
package tests
