package fs

import (
	"context"
	"errors"
	"maps"
	"sync"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"

	"madfs/fs/record"
)

// sink is what a [writer] feeds.
type sink interface {
	// apply acts on one line or frame, which it must not keep.
	apply(ctx context.Context, content []byte) error
	// finish is called at close, with the unit that had no ending, if any. Its error
	// is too late for the caller. suspect says that the writer may have died mid-unit.
	finish(content []byte, suspect bool) error
}

// writer is an open send, send.raw, ctl or simctl. It cuts what is written into
// lines or frames, and stops for good at the first that is refused.
type writer struct {
	*snapshot // what reading the file gives
	name      string
	splitter  record.Splitter
	sink      sink
	refusal   *refusal

	writing sync.Mutex
	held    []byte // the start of the next unit
	suspect bool
	failed  syscall.Errno
}

var _ gofs.FileWriter = (*writer)(nil)

func (w *writer) Write(ctx context.Context, data []byte, _ int64) (uint32, syscall.Errno) {
	w.writing.Lock()
	defer w.writing.Unlock()
	if w.failed != 0 {
		return 0, w.failed
	}
	wasHolding := len(w.held) > 0
	done, err := w.consume(ctx, data)
	// Buffered output comes in whole blocks, and only its last write is shorter.
	const block = 1024
	w.suspect = err != nil || len(data)%block == 0
	errno := errnoOf(err)
	if errno != 0 && errno != syscall.EINTR && errno != syscall.EAGAIN {
		w.refuse(err)
		w.failed = errno
		w.drop()
	}
	if wasHolding || len(w.held) > 0 {
		// A writer of whole blocks has more to come, and is not worth waiting for.
		w.account.unfinished.set(w, len(w.held) > 0 && !w.suspect)
	}
	if done > 0 {
		return uint32(done), 0
	}
	return 0, errno
}

func (w *writer) consume(ctx context.Context, data []byte) (done int, err error) {
	for done < len(data) {
		take, whole, err := w.splitter.Split(w.held, data[done:])
		if err != nil {
			return done, err
		}
		unit := data[done : done+take]
		if !whole {
			if err := w.account.take(bufferCost(len(w.held)+len(unit)) - bufferCost(len(w.held))); err != nil {
				return done, err
			}
			w.held = append(w.held, unit...)
			return len(data), nil
		}
		if len(w.held) > 0 {
			unit = append(w.held, unit...)
		}
		if err := w.sink.apply(ctx, w.splitter.Content(unit)); err != nil {
			return done, err
		}
		w.splitter.Advance(unit)
		w.drop()
		done += take
	}
	return done, nil
}

func (w *writer) drop() {
	w.account.give(bufferCost(len(w.held)))
	w.held = nil
}

func (w *writer) refuse(err error) { w.refusal.note(w.name+": "+w.splitter.Position(), err) }

var _ gofs.FileReleaser = (*writer)(nil)

func (w *writer) Release(ctx context.Context) syscall.Errno {
	if err := w.sink.finish(w.splitter.Content(w.held), w.suspect); err != nil {
		w.refuse(err)
	}
	w.drop()
	w.account.unfinished.set(w, false)
	return w.snapshot.Release(ctx)
}

var errCutShort = errors.New("the last line has no newline and may have been cut short, so it was not carried out; end it with a newline")

// commands is a sink for a file of commands, which take effect at once.
type commands func(line string) error

func (run commands) apply(_ context.Context, line []byte) error { return run(string(line)) }

func (run commands) finish(line []byte, suspect bool) error {
	if suspect && len(line) > 0 {
		return errCutShort
	}
	return run(string(line))
}

// releaseWait is ample for a RELEASE that the kernel has already queued, even on a busy machine.
const releaseWait = 200 * time.Millisecond

// unfinished tracks a user's writers that hold part of a line. close returns before
// the kernel's RELEASE gets here, so without a wait `printf x > ctl; cat ctl` would race.
type unfinished struct {
	mu      sync.Mutex
	writers map[*writer]chan struct{}
}

func (u *unfinished) set(w *writer, holding bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if moved := u.writers[w]; moved != nil {
		close(moved)
		delete(u.writers, w)
	}
	if holding {
		if u.writers == nil {
			u.writers = map[*writer]chan struct{}{}
		}
		u.writers[w] = make(chan struct{})
	}
}

// await gives each such writer a moment to finish. One that is merely slow costs that once.
func (u *unfinished) await() {
	u.mu.Lock()
	writers := maps.Clone(u.writers)
	u.mu.Unlock()
	if len(writers) == 0 {
		return
	}
	patience, cancel := context.WithTimeout(context.Background(), releaseWait)
	defer cancel()
	for w, moved := range writers {
		select {
		case <-moved:
		case <-patience.Done():
			u.set(w, false)
		}
	}
}
