//go:build vm

package vm

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

var kernelPackage = flag.String("kernel", "linux-image-amd64", "the Debian `package` of the kernel to boot")

// modules are the ones that the guest may load.
var modules = []string{
	"crc32_generic", "udp_tunnel", "ip6_udp_tunnel", "ib_core", "ib_uverbs", "rdma_rxe", "ib_umad", "fuse", "veth",
}

// unpackKernel runs in an empty directory, with the package and the modules as
// arguments. It leaves vmlinuz and modules/*.ko there.
const unpackKernel = `
apt-get download "$1"; shift
mkdir tree modules
dpkg-deb --extract ./*.deb tree
mv "$(find tree -name 'vmlinuz*' -type f | head -n1)" vmlinuz
for name; do find tree \( -name "$name.ko" -o -name "$name.ko.xz" \) -exec mv {} modules \; ; done
find modules -name '*.xz' -exec unxz {} +
rm -r tree ./*.deb
`

// kernel returns the directory of the unpacked kernel.
func kernel(t *testing.T) string {
	name := *kernelPackage
	if image := regexp.MustCompile(`Depends: (linux-image-\S+)`).FindStringSubmatch(run(t, "", "apt-cache", "depends", name)); image != nil {
		name = image[1]
	}
	cache, err := os.UserCacheDir()
	check(t, err)
	dir := filepath.Join(cache, "madfs", name)
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	check(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	partial, err := os.MkdirTemp(filepath.Dir(dir), "partial")
	check(t, err)
	defer os.RemoveAll(partial)
	run(t, partial, "sh", append([]string{"-ec", unpackKernel, "sh", name}, modules...)...)
	if err := os.Rename(partial, dir); !os.IsExist(err) { // another run may have been quicker
		check(t, err)
	}
	return dir
}
