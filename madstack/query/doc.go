// Package query turns one request, by attribute name and target, into the MADs
// that it takes, and into exactly one [Result].
//
// [NewPort] wraps a [madstack.Port], and [Port.Open] gives a [Session], which has an
// agent of its own. [Session.Do] asks and waits; [Session.Submit] returns at once.
//
// A request passes through these steps, skipping those that it does not need:
//
//	resolve    find the target's address: by SMP, at the SA, or in a map    resolve.go
//	order      a Set waits its turn at its node; so does a Get behind it    order.go
//	confirm    a Set to a name or GUID checks that it has the right node    set.go
//	choose key from the request, or OpenSM's key files                      keyed.go
//	find port  for a counter query that names none                          send.go
//	read       read-modify-write, and refusing to cut the request's path    set.go
//	send       BUSY is retried with back-off, redirection followed (rule 14)  send.go
//	check      the response is whole and is what was asked; tables          response.go
//	annotate   which counters the device has; the link's true rate          annotate.go
//
// A step that needs a MAD makes a child request, which takes the same path; backlog.go
// bounds how many there are.
// Raw requests get no ordering, BUSY, redirection or checks.
//
// Results are delivered as the core's handlers are: one at a time for each port,
// with no lock held, and never inside Submit or Cancel. A callback may submit and
// cancel; it must not block, nor call Do or Close.
package query
