// Package fabric sweeps a subnet: its nodes and cables, counters and forwarding tables.
//
// [Fabric.Sweep] collects the [Facts] that it is asked for into a [Survey]. It sends
// only Gets, through a [query.Session] of its own, so it shares the port's windows
// with every other agent. A [Fabric] is also the [query.Resolver] that finds names
// and GUIDs where the SA cannot.
//
// A sweep is driven by responses, under one lock:
//
//	fabric.go    sharing sweeps between callers, and reusing maps
//	sweep.go     the queues of tasks, and the end of a sweep
//	discover.go  the walk by directed route, with the fewest SMPs
//	rates.go     widths and speeds
//	conflict.go  answers that contradict the map: duplicate GUIDs, moved cables
//	detour.go    what follows a timeout: finding the bad cable, and another route
//	silent.go    naming a node that does not answer
//	counters.go  PerfMgt queries, which start as soon as a port's LID is known
//	tables.go    forwarding tables
//
// Whatever could not be learned is a [Problem]. A survey with none is whole.
package fabric
