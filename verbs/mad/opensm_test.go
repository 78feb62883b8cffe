package mad

import (
	"bytes"
	"testing"
)

func TestMendReadsOpenSMAndTheSpecificationAlike(t *testing.T) {
	for _, c := range []struct {
		attr       *Attribute
		at         int
		sent, want []byte
	}{
		{pkeyTableRecord, 2, []byte{3, 0}, []byte{0, 3}},
		{pkeyTableRecord, 2, []byte{0, 3}, []byte{0, 3}},
		{pkeyTableRecord, 2, []byte{1, 3}, []byte{1, 3}},
		{MCMemberRecord, 49, []byte{0x01}, []byte{0x80}},
		{MCMemberRecord, 49, []byte{0x80}, []byte{0x80}},
		{MCMemberRecord, 49, []byte{0}, []byte{0}},
		{LinkRecord, 2, []byte{3, 0}, []byte{3, 0}},
	} {
		got, want := make([]byte, c.attr.Size), make([]byte, c.attr.Size)
		copy(got[c.at:], c.sent)
		copy(want[c.at:], c.want)
		if c.attr.Mend(got); !bytes.Equal(got, want) {
			t.Errorf("%s with %x at %d became %x", c.attr, c.sent, c.at, got)
		}
		c.attr.Mend(nil)
	}
}
