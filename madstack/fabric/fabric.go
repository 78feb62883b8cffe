// Package fabric sweeps a subnet.
package fabric

import (
	"context"
	"errors"
	"time"

	"madfs/madstack/query"
	"madfs/verbs/mad"
)

// Config tunes the sweeps of one port.
type Config struct {
	Timeout time.Duration
	Retries uint16
	MapAge  time.Duration
	NameMap map[mad.GUID]string
	Guest   bool
}

// Fabric is the subnet as one port sees it.
type Fabric struct{}

// New prepares to sweep from port.
func New(*query.Port, Config) *Fabric { return &Fabric{} }

// Directory maps the fabric for looking up names and GUIDs.
func (f *Fabric) Directory(context.Context, bool) (query.Directory, error) {
	return nil, errors.ErrUnsupported
}

// Close stops the sweeps.
func (f *Fabric) Close() {}
