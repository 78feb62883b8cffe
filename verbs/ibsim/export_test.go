package ibsim

import (
	"testing"
	"time"
)

// ShortenAttachTimeout makes attaching give up quickly, until restore is called.
func ShortenAttachTimeout(t *testing.T) (restore func()) {
	usual := attachTimeout
	restore = func() { attachTimeout = usual }
	t.Cleanup(restore)
	attachTimeout = 50 * time.Millisecond
	return restore
}
