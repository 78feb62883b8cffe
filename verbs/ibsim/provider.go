// Package ibsim is the provider for a running ibsim, the fabric simulator. It
// speaks ibsim's socket protocol itself, so it needs no preloaded library.
//
// Each port is one attachment, which takes one of ibsim's ten client slots. ibsim
// hands unsolicited MADs only to the client that claims to be the node's subnet
// manager, so the first Listen makes a second attachment with that claim.
//
// ibsim has no timers: it returns a lost packet to its sender at once, which this
// package reports as [verbs.Expired]. It carries no SL, P_Key or GRH, and cuts an
// RMPP message after its first packet. If ibsim goes away the port stops, and it
// starts again when an ibsim of the same name is back.
package ibsim

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"madfs/verbs"
)

// Config says which ibsim to use, and where on its fabric.
type Config struct {
	// Name is the base of ibsim's socket names; by default $IBSIM_SOCKNAME, else "sim".
	Name string
	// Attach names the nodes that become devices ibsim0, ibsim1 and so on. By default
	// there is one, at ibsim's default node.
	Attach []string
}

// Provider is a set of attachments to one ibsim.
type Provider struct{ ports []verbs.Port }

// Open attaches to ibsim.
func Open(config Config) (*Provider, error) {
	name := cmp.Or(config.Name, os.Getenv("IBSIM_SOCKNAME"), "sim")
	nodes := config.Attach
	if len(nodes) == 0 {
		nodes = []string{""}
	}
	provider := &Provider{}
	for i, node := range nodes {
		port, err := openPort(fmt.Sprint("ibsim", i), name, node)
		if err != nil {
			return nil, errors.Join(err, provider.Close())
		}
		provider.ports = append(provider.ports, port)
	}
	return provider, nil
}

// Ports lists every attachment, whether or not ibsim is there now.
func (p *Provider) Ports() []verbs.Port { return p.ports }

// Close gives ibsim its slots back.
func (p *Provider) Close() error {
	var errs []error
	for _, port := range p.ports {
		errs = append(errs, port.Close())
	}
	return errors.Join(errs...)
}
