package madstack

import (
	"math"
	"time"
)

// Limits that protect the fabric (rule 13).
const (
	// maxInFlight is what ibsim can queue, and what Linux 6.17 lets an agent have
	// outstanding before it holds sends back with no timer running.
	maxInFlight = 128
	saWindow    = 16
	nodeWindow  = 4
	// holdTime is how long an unanswered request keeps its place in the windows.
	holdTime = 50 * time.Millisecond
)

// Limits that keep dead nodes and busy agents from crowding out the rest.
const (
	// nodeInFlight caps the requests to one node, overdue ones included.
	nodeInFlight = 32
	// The last reservedFlights go only to agents with under reserveShare in flight.
	reservedFlights = 8
	reserveShare    = 2
	// tombstoneLife bounds a tombstone where no provider still holds the send.
	tombstoneLife = time.Second
	// maxUnowned bounds the "unsupported" answers that a flood can queue.
	maxUnowned = 256
)

// maxTimeout keeps deadlines from overflowing. It is the most that umad can take.
const maxTimeout = math.MaxInt32 * time.Millisecond

// The watchdog, for providers that time attempts themselves.
const (
	watchdogSlack = 250 * time.Millisecond
	// maxHeldWaits is how often a watchdog may find the attempt still outstanding.
	maxHeldWaits = 8
	// An RMPP request's clock starts when its last segment is acknowledged, and
	// each wait for an acknowledgement may take segmentWait.
	segmentWait        = 2 * time.Second
	transferTimePerKiB = 20 * time.Millisecond
)

// Batch sizes.
const (
	responseWindow = 64
	pollBatch      = 128
	// maxUndelivered stops a run of sends that end without the device, such as
	// local ones, from piling up events under the lock.
	maxUndelivered = 1024
)
