package madstack

import "errors"

// How a send can end, other than by success or the device's own error.
var (
	ErrTimeout   = errors.New("no response")
	ErrCancelled = errors.New("cancelled")
	// ErrSendFailed wraps the device's reason for not sending.
	ErrSendFailed = errors.New("send error")
)

// Why a call can be refused. Each is wrapped with the particulars.
var (
	ErrClosed    = errors.New("agent or port closed")
	ErrInvalid   = errors.New("invalid request")
	ErrForbidden = errors.New("forbidden")
	ErrPortDown  = errors.New("port down")
)
