package fs

import (
	"context"
	"errors"

	"madfs/fs/record"
	"madfs/madstack/query"
	"madfs/verbs/mad"
)

// sender is the sink of an open send or send.raw.
type sender struct {
	agent       *agent
	parser      record.Parser
	frames      bool
	mayWait     bool
	postsAtOpen uint64
}

func (s *sender) parse(content []byte) (*record.Line, error) {
	if !s.frames {
		return s.parser.Parse(string(content), s.agent.currentSettings().Patience)
	}
	request, err := record.FrameRequest(content, s.agent.port.core.Info())
	if err != nil {
		return nil, err
	}
	return &record.Line{Request: *request}, nil
}

func (s *sender) apply(ctx context.Context, content []byte) error {
	line, err := s.parse(content)
	if line == nil || err != nil {
		return err
	}
	return s.post(ctx, line, len(content), s.mayWait)
}

func (s *sender) post(ctx context.Context, line *record.Line, size int, mayWait bool) error {
	mailbox, extra := &s.agent.mailbox, 0
	// A long request is kept twice while it is outstanding: by query, and for the wire.
	if size > requestCost {
		extra = 2 * size
		line.Done = func(result *query.Result) {
			mailbox.account.give(extra)
			mailbox.deliver(result)
		}
	}
	err := mailbox.reserve(ctx, extra, mayWait)
	if err != nil {
		return err
	}
	if line.IsReply {
		err = s.agent.session.Reply(&line.Request)
	} else {
		err = s.agent.session.Submit(&line.Request)
	}
	if err != nil {
		mailbox.unreserve(extra)
		return err
	}
	mailbox.posted()
	return nil
}

func (s *sender) finish(content []byte, suspect bool) error {
	mailbox := &s.agent.mailbox
	defer mailbox.closeWriter(s.postsAtOpen)
	if len(content) == 0 {
		return nil
	}
	line, err := s.parse(content)
	switch {
	case line == nil || err != nil:
	case suspect && line.Method != mad.MethodGet && line.Method != mad.MethodGetTable:
		// port=33 cut to port=3 would change what nobody asked to change.
		err = errCutShort
	default:
		if err = s.post(context.Background(), line, len(content), false); errors.Is(err, errWouldBlock) {
			err = errAgentFull
		}
	}
	if err != nil && mailbox.reserve(context.Background(), 0, false) == nil {
		mailbox.posted()
		mailbox.deliver(record.Refused(line, err))
	}
	return err
}
