package mad

import "fmt"

// Class is a management class.
type Class uint8

// The management classes that madfs treats specially.
const (
	ClassSubn         Class = 0x01 // subnet management, routed by LID
	ClassSA           Class = 0x03
	ClassPerf         Class = 0x04
	ClassBaseboard    Class = 0x05
	ClassDevice       Class = 0x06
	ClassCM           Class = 0x07
	ClassMellanox     Class = 0x0a
	ClassDeviceAdmin  Class = 0x10
	ClassBoot         Class = 0x12
	ClassCongestion   Class = 0x21
	ClassVendorFirst  Class = 0x30 // first class that carries an OUI
	ClassVendorLast   Class = 0x4f
	ClassSubnDirected Class = 0x81 // subnet management, by directed route
)

// IsSMP reports whether the class travels on QP0.
func (c Class) IsSMP() bool { return c == ClassSubn || c == ClassSubnDirected }

// HasOUI reports whether the class's header names a vendor.
func (c Class) HasOUI() bool { return c >= ClassVendorFirst && c <= ClassVendorLast }

// Known reports whether the table has all that the class carries. In any other class
// an attribute's number, or a Get, may mean something else.
func (c Class) Known() bool {
	return c.IsSMP() || c == ClassSA || c == ClassPerf || c == ClassCongestion
}

// HasRMPP reports whether messages of the class may span several packets.
func (c Class) HasRMPP() bool {
	return c == ClassSA || c == ClassDevice || c == ClassDeviceAdmin || c == ClassBoot || c.HasOUI()
}

// Valid reports whether Linux lets an agent register for the class.
func (c Class) Valid() bool { return c != 0 && c <= ClassVendorLast || c == ClassSubnDirected }

// QP returns the queue pair that carries the class.
func (c Class) QP() QPN {
	if c.IsSMP() {
		return QP0
	}
	return QP1
}

// UsualVersion returns the class version that devices speak.
func (c Class) UsualVersion() Version {
	if c == ClassSA || c == ClassCM || c == ClassCongestion {
		return 2
	}
	return 1
}

// PayloadOffset returns where the attribute starts in a MAD of the class.
func (c Class) PayloadOffset() int {
	switch {
	case c == ClassSA:
		return 56
	case c.HasOUI():
		return 40
	case c.IsSMP(), c == ClassPerf, c == ClassBaseboard, c == ClassDevice,
		c == ClassDeviceAdmin, c == ClassBoot, c == ClassCongestion:
		return 64
	}
	return HeaderSize
}

// PayloadSize returns how much payload one packet of the class holds.
func (c Class) PayloadSize() int {
	if c.IsSMP() {
		return 64
	}
	return Size - c.PayloadOffset()
}

func (c Class) String() string { return fmt.Sprintf("0x%02x", uint8(c)) }

// Version is a class version.
type Version uint8

// OUI identifies the vendor of a class from 0x30 to 0x4f.
type OUI uint32

func (o OUI) String() string { return fmt.Sprintf("0x%06x", uint32(o)) }
