package fs

import (
	"context"
	"io"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"madfs/fs/record"
)

// oneRecordRead is the largest read that tools make when they want a single line.
const oneRecordRead = 8192

// gathering is how long a large read lets a busy port's records collect. Taking them
// as they came would cost a FUSE round trip for every few.
const gathering = time.Millisecond

// roomIn returns how much of a read to fill, and whether it may hold several records.
func roomIn(dest []byte) (room []byte, batch bool) {
	if len(dest) <= oneRecordRead {
		return dest, false
	}
	return dest[:len(dest)-1], true
}

// receiver is an open recv, recv.json or recv.raw.
type receiver struct {
	stream
	agent  *agent
	reader reader

	turn    turn
	builder record.Builder
	current item   // the record being read, if rest is not empty
	rest    []byte // of current
}

func (a *agent) openReceiver(format record.Format, flags openFlags) (gofs.FileHandle, error) {
	r := &receiver{agent: a, turn: newTurn(), reader: reader{whole: format == record.Raw, mayWait: flags.mayWait()}}
	r.builder.Format = format
	if err := a.mailbox.openReader(&r.reader); err != nil {
		return nil, err
	}
	a.port.server.streams.Add(1)
	return r, nil
}

var _ gofs.FileReader = (*receiver)(nil)

func (r *receiver) Read(ctx context.Context, dest []byte, _ int64) (fuse.ReadResult, syscall.Errno) {
	if !r.turn.take(ctx) {
		return nil, syscall.EINTR
	}
	defer r.turn.pass()
	mailbox := &r.agent.mailbox
	room, batch := roomIn(dest)
	if batch && r.reader.mayWait && mailbox.isTrickling() {
		// As in borrow, a reader that is dying must not be handed records.
		if time.Sleep(gathering); ctx.Err() != nil {
			return nil, syscall.EINTR
		}
	}
	for len(r.rest) == 0 {
		next, err := mailbox.borrow(ctx, &r.reader)
		if isEnd(err) {
			return fuse.ReadResultData(nil), 0
		} else if err != nil {
			return nil, errnoOf(err)
		}
		if r.current, r.rest = next, r.render(next); len(r.rest) == 0 {
			mailbox.settle(receipt{items: 1})
		}
	}

	filled := copy(room, r.rest)
	if r.rest = r.rest[filled:]; len(r.rest) > 0 {
		return fuse.ReadResultData(dest[:filled]), 0
	}
	var read receipt
	read.add(r.current)
	r.current.recycle()
	for batch {
		next, ok := mailbox.borrowMore(&r.reader)
		if !ok {
			break
		}
		text := r.render(next)
		if len(text) > len(room)-filled {
			mailbox.giveBack(next)
			break
		}
		filled += copy(room[filled:], text)
		read.add(next)
		next.recycle()
	}
	mailbox.settle(read)
	if r.current, r.rest = (item{}), nil; cap(r.builder.Buf) > oneRecordRead {
		r.builder.Buf = nil
	}
	return fuse.ReadResultData(dest[:filled]), 0
}

// render returns one record, valid until the next call. A frame holds a whole table,
// so a lone row that a text reader gave back has none.
func (r *receiver) render(i item) []byte {
	b := &r.builder
	b.Buf = b.Buf[:0]
	switch raw := b.Format == record.Raw; {
	case raw && i.dropped != 0:
		b.Buf = record.AppendOverrunFrame(b.Buf, int(i.dropped))
	case raw && i.isLast():
		b.Buf = record.AppendFrame(b.Buf, &i.Result, r.agent.port.core.Info())
	case raw:
	case i.dropped != 0:
		b.Overrun(int(i.dropped))
	case i.isLast():
		b.Result(&i.Result)
	default:
		b.Row(&i.Result, int(i.from))
	}
	return b.Buf
}

var _ gofs.FileReleaser = (*receiver)(nil)

func (r *receiver) Release(context.Context) syscall.Errno {
	if len(r.rest) > 0 {
		r.agent.mailbox.giveBack(r.current)
	}
	r.agent.mailbox.closeReader()
	r.agent.port.server.streams.Add(-1)
	return 0
}

// stream is part of each handle whose content has no end to seek to.
type stream struct{}

var _ gofs.FileLseeker = stream{}

func (stream) Lseek(_ context.Context, _ uint64, whence uint32) (uint64, syscall.Errno) {
	if whence != io.SeekEnd {
		return 0, noHoles
	}
	return 0, 0
}
