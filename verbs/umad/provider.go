package umad

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"madfs/verbs"
)

// Config chooses the ports. Its zero value means all of the machine's.
type Config struct {
	// Devices limits the provider to these devices ("mlx5_0") or ports ("mlx5_0/1").
	Devices []string
}

// Provider offers the ports of the machine's HCAs.
type Provider struct {
	host     host
	selected []string

	mu     sync.Mutex
	ports  map[portName]*port // all that were ever listed
	listed []node             // at the last scan, selected or not
	closed bool
}

// host is the machine, as ports see it.
type host struct {
	sysfs
	open func(path string) (descriptor, error)
}

var _ verbs.Provider = (*Provider)(nil)

// Open finds and opens the ports. It fails, with the likely cause and its fix,
// unless at least one of them can be used.
func Open(config Config) (*Provider, error) { return open(config, host{"/sys", openDeviceFile}) }

func open(config Config, h host) (*Provider, error) {
	p := &Provider{host: h, selected: slices.Clone(config.Devices), ports: make(map[portName]*port)}
	if err := cmp.Or(p.checkMachine(), p.checkSelection()); err != nil {
		return nil, err
	}
	if err := p.openAny(); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// checkMachine explains a machine that has no umad node.
func (p *Provider) checkMachine() error {
	version, err := readAttribute(filepath.Join(p.host.madClass(), "abi_version"))
	devices := strings.Join(p.host.devices(), ", ")
	switch {
	case err == nil && version != abiVersion:
		return fmt.Errorf("this kernel's umad interface has version %s, and madfs speaks only %s", version, abiVersion)
	case len(p.host.nodes()) > 0:
		return nil
	case devices == "":
		return fmt.Errorf("no HCA found in %s; if one is fitted, load its driver (such as `modprobe mlx5_ib`) and `modprobe ib_umad`",
			p.host.deviceClass())
	case errors.Is(err, os.ErrNotExist):
		return fmt.Errorf("found %s, but the ib_umad module is not loaded; run `modprobe ib_umad` as root", devices)
	case err != nil:
		return fmt.Errorf("cannot list the ports of %s: %w", devices, err)
	}
	return fmt.Errorf("found %s, but %s", devices, noMADs)
}

const noMADs = "the kernel offers no MADs there, as on iWARP and EFA devices; madfs needs an InfiniBand or RoCE port"

func (p *Provider) checkSelection() error {
	nodes := p.host.nodes()
	for _, word := range p.selected {
		if slices.ContainsFunc(nodes, func(n node) bool { return n.port.isNamedBy(word) }) {
			continue
		}
		if slices.Contains(p.host.devices(), word) {
			return fmt.Errorf("found %s, but %s", word, noMADs)
		}
		var names []string
		for _, n := range nodes {
			names = append(names, n.port.String())
		}
		return fmt.Errorf("no device %q; this machine has %s", word, strings.Join(names, ", "))
	}
	return nil
}

func (n portName) isNamedBy(word string) bool { return word == n.device || word == n.String() }

// openAny returns nil if some port is usable, and otherwise why the first is not.
func (p *Provider) openAny() error {
	first := errors.New("the devices went away while being opened")
	for i, port := range p.Ports() {
		info := port.Info()
		if info.Unusable == nil {
			return nil
		}
		if i == 0 {
			first = fmt.Errorf("no usable port: %s: %w", portName{info.Device, info.Port}, info.Unusable)
		}
	}
	return first
}

// Ports returns the ports that sysfs lists now.
func (p *Provider) Ports() []verbs.Port {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil
	}
	nodes := p.host.nodes()
	changed := !slices.Equal(nodes, p.listed)
	p.listed = nodes
	var ports []verbs.Port
	for _, n := range nodes {
		if len(p.selected) > 0 && !slices.ContainsFunc(p.selected, n.port.isNamedBy) {
			continue
		}
		port, known := p.ports[n.port]
		if !known {
			var err error
			if port, err = newPort(&p.host, n.port); err != nil {
				continue // out of descriptors; the next scan tries again
			}
			p.ports[n.port] = port
		} else if changed {
			port.devicesChanged()
		}
		ports = append(ports, port)
	}
	return ports
}

// Close closes every port. Like a port's Close, it lets RMPP replies finish.
func (p *Provider) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	var errs []error
	for _, port := range p.ports {
		errs = append(errs, port.Close())
	}
	return errors.Join(errs...)
}
