package fs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"madfs/fs/record"
	"madfs/madstack"
)

// tap is an open snoop, snoop.json or snoop.pcap.
type tap struct {
	stream
	port    *port
	account *account
	snooper *madstack.Snooper
	mayWait bool

	turn    turn
	builder record.Builder
	capture *record.Capture // nil for records
	seen    []madstack.Snooped
	dropped int // after seen
	rest    []byte
}

func (p *port) openTap(format record.Format, o opening) (gofs.FileHandle, error) {
	if err := o.caller.take(snoopCost); err != nil {
		p.refusal.note(o.name, fmt.Errorf("%w; each open snoop file counts as %d MiB", err, snoopCost>>20))
		return nil, err
	}
	t := &tap{port: p, account: o.caller, snooper: p.core.Snoop(), mayWait: o.flags.mayWait(), turn: newTurn()}
	if t.builder.Format = format; format == record.Raw {
		t.capture = record.NewCapture()
		t.rest = t.capture.Take()
	}
	p.server.streams.Add(1)
	return t, nil
}

var _ gofs.FileReader = (*tap)(nil)

func (t *tap) Read(ctx context.Context, dest []byte, _ int64) (fuse.ReadResult, syscall.Errno) {
	if !t.turn.take(ctx) {
		return nil, syscall.EINTR
	}
	defer t.turn.pass()
	room, batch := roomIn(dest)
	if batch && t.mayWait && len(t.rest) == 0 && len(t.seen) == 0 {
		time.Sleep(gathering)
	}
	for len(t.rest) == 0 {
		if err := t.await(ctx); isEnd(err) {
			return fuse.ReadResultData(nil), 0
		} else if err != nil {
			return nil, errnoOf(err)
		}
		t.render(len(room))
	}
	text := t.rest[:min(len(t.rest), len(room))]
	if t.capture == nil {
		// Stop at the end of a record, as recv does.
		end := bytes.IndexByte(text, '\n')
		if batch {
			end = bytes.LastIndexByte(text, '\n')
		}
		if end >= 0 {
			text = text[:end+1]
		}
	}
	t.rest = t.rest[len(text):]
	return fuse.ReadResultData(dest[:copy(dest, text)]), 0
}

func (t *tap) await(ctx context.Context) (err error) {
	if len(t.seen) > 0 || t.dropped > 0 {
		return nil
	}
	if !t.mayWait {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		cancel()
	}
	if t.seen, t.dropped, err = t.snooper.Next(ctx); !t.mayWait && errors.Is(err, context.Canceled) {
		return errWouldBlock
	}
	return err
}

// render turns about enough of what was seen into rest.
func (t *tap) render(enough int) {
	const typicalSize = 1024
	count := min(len(t.seen), enough/typicalSize+1)
	batch, local := t.seen[:count], t.port.core.Info().LID
	t.seen, t.builder.Buf = t.seen[count:], t.builder.Buf[:0]
	lost := 0
	if len(t.seen) == 0 {
		t.seen, lost, t.dropped = nil, t.dropped, 0
	}
	if t.capture != nil {
		for i := range batch {
			t.capture.Add(&batch[i], local)
		}
		t.capture.Lose(lost)
		t.rest = t.capture.Take()
		return
	}
	for i := range batch {
		t.builder.Snooped(&batch[i])
	}
	if lost > 0 {
		t.builder.Overrun(lost)
	}
	t.rest = t.builder.Buf
}

var _ gofs.FileReleaser = (*tap)(nil)

func (t *tap) Release(context.Context) syscall.Errno {
	t.snooper.Close()
	t.account.give(snoopCost)
	t.port.server.streams.Add(-1)
	return 0
}
