// Package record is the language of madfs's files, with nothing of FUSE in it.
//
// In: [Parser] reads request lines, [ParseControl] the commands of ctl, and
// [FrameRequest] the frames of send.raw. [Words] splits any line.
//
// Out: [AppendResult] writes a result as text, JSON or a frame, and [AppendSnooped]
// and [Capture] write snooped traffic. [Builder] is the one place where keys and
// values become text or JSON, so the two always carry the same keys, and text from
// the fabric is always quoted.
package record
