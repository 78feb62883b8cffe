package mad

import (
	"fmt"
	"strings"
)

// Status is the status word of a response.
type Status uint16

// Status bits and codes common to all classes, then those of subnet administration.
const (
	StatusBusy                 Status = 0x0001
	StatusRedirect             Status = 0x0002
	StatusBadVersion           Status = 0x0004
	StatusUnsupportedMethod    Status = 0x0008
	StatusUnsupportedAttribute Status = 0x000c
	StatusInvalidValue         Status = 0x001c

	StatusSANoResources            Status = 0x0100
	StatusSAInvalidRequest         Status = 0x0200
	StatusSANoRecords              Status = 0x0300
	StatusSATooManyRecords         Status = 0x0400
	StatusSAInvalidGID             Status = 0x0500
	StatusSAInsufficientComponents Status = 0x0600
	StatusSADenied                 Status = 0x0700

	commonCodeMask Status = 0x001c
	classCodeMask  Status = 0x7f00
)

var commonReasons = map[Status]string{
	StatusBadVersion:           "class version not supported",
	StatusUnsupportedMethod:    "method not supported",
	StatusUnsupportedAttribute: "method and attribute not supported",
	StatusInvalidValue:         "invalid value in the attribute or its modifier",
}

var saReasons = map[Status]string{
	StatusSANoResources:            "the SA is out of resources",
	StatusSAInvalidRequest:         "the SA finds the request invalid",
	StatusSANoRecords:              "no record matches",
	StatusSATooManyRecords:         "several records match; use gettable",
	StatusSAInvalidGID:             "invalid GID",
	StatusSAInsufficientComponents: "too few fields given",
	StatusSADenied:                 "the SA denied the request",
}

// Reason explains a non-zero status from a manager or agent of the class.
func (s Status) Reason(class Class) string {
	var parts []string
	if s&StatusBusy != 0 {
		parts = append(parts, "busy")
	}
	if s&StatusRedirect != 0 {
		parts = append(parts, "redirection required")
	}
	if reason, ok := commonReasons[s&commonCodeMask]; ok {
		parts = append(parts, reason)
	}
	if reason, ok := saReasons[s&classCodeMask]; ok && class == ClassSA {
		parts = append(parts, reason)
	} else if s&classCodeMask != 0 {
		parts = append(parts, fmt.Sprintf("class-specific error 0x%02x", uint8(s&classCodeMask>>8)))
	}
	if len(parts) == 0 {
		return "reserved status code"
	}
	return strings.Join(parts, "; ")
}

func (s Status) String() string { return fmt.Sprintf("0x%04x", uint16(s)) }
