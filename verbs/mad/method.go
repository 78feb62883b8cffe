package mad

import (
	"fmt"
	"strings"
)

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
