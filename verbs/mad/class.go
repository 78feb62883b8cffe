package mad

import (
	"fmt"
	"strings"
)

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

// Method is a MAD's method, with its response bit.
type Method uint8

// The methods of the base specification and of subnet administration.
const (
	MethodGet           Method = 0x01
	MethodSet           Method = 0x02
	MethodSend          Method = 0x03
	MethodTrap          Method = 0x05
	MethodReport        Method = 0x06
	MethodTrapRepress   Method = 0x07
	MethodGetTable      Method = 0x12
	MethodGetTraceTable Method = 0x13
	MethodGetMulti      Method = 0x14
	MethodDelete        Method = 0x15
	MethodGetResp       Method = 0x81
	MethodGetTableResp  Method = 0x92

	responseBit Method = 0x80
)

var methodNames = map[Method]string{
	MethodGet: "get", MethodSet: "set", MethodSend: "send", MethodTrap: "trap",
	MethodReport: "report", MethodTrapRepress: "traprepress", MethodGetTable: "gettable",
	MethodGetTraceTable: "gettracetable", MethodGetMulti: "getmulti", MethodDelete: "delete",
	MethodGetResp: "getresp", MethodGetTableResp: "gettableresp",
	MethodReport | responseBit: "reportresp", MethodGetMulti | responseBit: "getmultiresp",
	MethodDelete | responseBit: "deleteresp",
}

var methodsByName = func() map[string]Method {
	byName := make(map[string]Method, len(methodNames))
	for method, name := range methodNames {
		byName[name] = method
	}
	return byName
}()

// MethodNamed finds a method by its name, in any letter case.
func MethodNamed(name string) (Method, bool) {
	method, ok := methodsByName[strings.ToLower(name)]
	return method, ok
}

// Response returns the method that answers m.
func (m Method) Response() Method {
	switch m {
	case MethodSet:
		return MethodGetResp
	case MethodTrap:
		return MethodTrapRepress
	case MethodGetTraceTable:
		return MethodGetTableResp
	default:
		return m | responseBit
	}
}

// IsResponse reports whether m answers another method.
func (m Method) IsResponse() bool { return m&responseBit != 0 || m == MethodTrapRepress }

func (m Method) String() string {
	if name, ok := methodNames[m]; ok {
		return name
	}
	return fmt.Sprintf("0x%02x", uint8(m))
}

// MethodMask is a set of methods below 0x80, laid out as the kernel's method mask.
type MethodMask [2]uint64

// Methods returns the set of the given methods, less their response bits.
func Methods(methods ...Method) MethodMask {
	var set MethodMask
	for _, m := range methods {
		set[m>>6&1] |= 1 << (m & 63)
	}
	return set
}

// Has reports whether m is in the set.
func (s MethodMask) Has(m Method) bool { return m < responseBit && s[m>>6]>>(m&63)&1 != 0 }

// Without returns the set less the methods of other.
func (s MethodMask) Without(other MethodMask) MethodMask {
	return MethodMask{s[0] &^ other[0], s[1] &^ other[1]}
}

// List returns the set's methods in ascending order.
func (s MethodMask) List() []Method {
	var list []Method
	for m := range responseBit {
		if s.Has(m) {
			list = append(list, m)
		}
	}
	return list
}

// String returns the methods' names, separated by commas.
func (s MethodMask) String() string {
	var names []string
	for _, m := range s.List() {
		names = append(names, m.String())
	}
	return strings.Join(names, ",")
}
