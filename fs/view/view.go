// Package view writes the files under fabric/.
package view

import (
	"context"
	"errors"

	"madfs/fs/record"
	"madfs/madstack/fabric"
)

// View is one file.
type View struct{ Name string }

// All lists the views.
func All() []View { return []View{{"topology"}} }

// Render sweeps the fabric and returns the file.
func (v View) Render(context.Context, *fabric.Fabric) ([]byte, error) {
	return nil, errors.ErrUnsupported
}

// Status describes the sweeps.
func Status(*fabric.Fabric, record.Format) []byte { return nil }
