package verbs

import (
	"sync"
	"sync/atomic"
	"time"
)

// InfoMaxAge is how long a change of LID, SM or P_Keys may go unseen.
const InfoMaxAge = 250 * time.Millisecond

// InfoCache makes [Port.Info] cheap for a provider that must ask its device.
type InfoCache struct {
	// Read asks the device. Calls to it never overlap.
	Read func() *Info

	reading sync.Mutex
	latest  atomic.Pointer[datedInfo]
}

type datedInfo struct {
	info *Info
	read time.Time
}

// Get returns a snapshot no older than [InfoMaxAge].
func (c *InfoCache) Get() *Info {
	if info := c.fresh(); info != nil {
		return info
	}
	c.reading.Lock()
	defer c.reading.Unlock()
	info := c.fresh()
	if info == nil {
		info = c.Read()
		c.latest.Store(&datedInfo{info, time.Now()})
	}
	return info
}

// Forget makes the next Get ask the device.
func (c *InfoCache) Forget() {
	c.reading.Lock()
	defer c.reading.Unlock()
	c.latest.Store(nil)
}

func (c *InfoCache) fresh() *Info {
	if latest := c.latest.Load(); latest != nil && time.Since(latest.read) < InfoMaxAge {
		return latest.info
	}
	return nil
}
