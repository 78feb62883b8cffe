// Package record is the language of madfs's files, with nothing of FUSE in it.
//
// In: [Parser] reads request lines, [ParseControl] the commands of ctl, and
// [FrameRequest] the frames of send.raw. [Words] splits any line, and a [Splitter]
// finds the lines or frames in a stream.
//
// Out: [Builder] is the one place where keys and values become text or JSON, so the
// two always carry the same keys, and text from the fabric is always quoted.
// [AppendFrame] writes a result for recv.raw, and [Capture] writes snooped traffic as pcap.
package record
