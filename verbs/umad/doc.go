// Package umad is the provider for real HCAs. It finds ports in sysfs and speaks
// to Linux's MAD layer through /dev/infiniband/umadN.
//
// The kernel owns QP0 and QP1, so it does local SMPs, RMPP and the timing of each
// attempt. A port holds these descriptors, each one a channel:
//
//   - one for clients, with three registrations: QP0, QP1, and QP1 with RMPP. On
//     an XDR adapter QP0 belongs to another device, and so takes a second.
//   - one for each listener.
//   - one for each RMPP request, until it ends.
//
// A port's channels share one epoll set. Poll reads them itself, with one system call
// for a batch.
//
// A port moves between these states:
//
//	unopened -> running -> failed -> stopped
//	               ^                    |
//	               +--------------------+
//
// An unopened port, such as one that is forbidden, tries again whenever it is asked
// for its Info. Poll reports failed -> stopped as Stopped, then probes on a timer,
// and reports stopped -> running as Restarted.
package umad
