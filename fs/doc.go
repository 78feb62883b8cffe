// Package fs serves MAD agents as a FUSE filesystem. It holds no protocol logic:
// package record gives lines and records their meaning, and package query runs them.
//
// [Mount] serves a [verbs.Provider] at a directory:
//
//	help attributes stats [simctl error]            rootDir
//	DEVICE/                                         deviceDir
//	  PORT/ info stats error snoop*                 portDir, backed by a port
//	    fabric/ the views                           filesDir
//	    AGENT/ send* recv* ctl pending error stats  filesDir, backed by an agent
//
// A file is a [fileSpec], whose open returns one of four kinds of handle: a
// [snapshot] of text, a [writer] of lines or frames, a [receiver] on an agent's
// [mailbox], or a [tap] on a port's traffic.
//
// # What the kernel and the tools force
//
//   - Every lookup of a file makes a new inode, with the same inode number. A write
//     that waits holds its inode's lock, and would stall other writers and rm -r
//     beyond the reach of signals. It also gives each open file a size of its own.
//   - Files report a size of 4096 and refuse reads through the page cache. With size
//     0, sendfile succeeds without reading, and busybox cat prints nothing. Seeking to
//     the end, as tail does, gets the true size.
//   - recv is seekable, with offsets ignored, since bash reads an unseekable file a
//     byte at a time. A read of up to 8192 bytes gets one record, because read, head
//     and readline throw away the rest. A larger one is never filled exactly, or the
//     kernel would ask again, and wait, while holding back what it has.
//   - A line with no newline ends at RELEASE, as FLUSH comes with every fork. RELEASE
//     is asynchronous, so the user's next open waits for it; see [unfinished].
//   - A bad line gives a short count and then a lasting error. Failing the whole write
//     would make some tools post its good lines twice.
//   - Every wait ends when the kernel interrupts it, or the caller could not be killed.
//     The kernel's own locks on one open file are beyond that: of two processes that
//     share a descriptor, the second waits unkillably while the first is blocked.
package fs
