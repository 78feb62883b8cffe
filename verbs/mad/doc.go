// Package mad holds the wire formats of InfiniBand management datagrams.
//
// A [MAD] is a byte slice with accessors for its headers. An [Address] says
// where one goes or came from, and a [Route] is a directed route.
//
// Payloads are described by one declarative table of [Attribute] values, each a
// list of [Field] values. Encoding, decoding, parsing, printing, help and the
// simulator all work from that table, so adding an attribute there adds it
// everywhere. Code that needs one field looks it up once:
//
//	var nodeGUID = mad.NodeInfo.MustField("NodeGUID")
//
//	guid := mad.GUID(nodeGUID.Get(response.Payload()))
//
// The table is the table_*.go files, one for each class, written in the notation
// of declare.go. A new attribute is one call of define there, and a few lines in
// tests/layout that read it with libibmad or OpenSM's headers.
//
// The package does no I/O and keeps no state.
package mad
