// Package dist checks madfs as it is installed: from a clone, from each package,
// through mount and fstab, and as a library in another module. It tests the last
// commit, not the working tree. `make test-dist` runs it.
package dist
