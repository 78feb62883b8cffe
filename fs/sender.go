package fs

import (
	"context"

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

func (s *sender) resetParser() {
	s.parser = record.Parser{Guest: s.agent.account.guest, ReplyAttr: s.agent.session.ReplyAttr}
}

func (s *sender) apply(ctx context.Context, content []byte) error {
	if bufferCost(len(content)) > 0 {
		defer s.resetParser() // it holds on to its last line, which nobody is charged for
	}
	line, err := s.parse(content)
	if line == nil || err != nil {
		return err
	}
	extra := surcharge(len(content))
	if err := s.agent.mailbox.reserve(ctx, extra, s.mayWait); err != nil {
		return err
	}
	return s.post(line, extra)
}

// post submits a line that has been reserved for.
func (s *sender) post(line *record.Line, extra int) (err error) {
	mailbox := &s.agent.mailbox
	if extra > 0 {
		line.Done = func(result *query.Result) { mailbox.deliverLong(result, extra) }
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
	extra := surcharge(len(content))
	line, err := s.parse(content)
	switch {
	case line == nil || err != nil:
	case suspect && line.Method != mad.MethodGet && line.Method != mad.MethodGetTable:
		// port=33 cut to port=3 would change what nobody asked to change.
		err = errCutShort
	default:
		if err = mailbox.reserveLast(extra); err == nil {
			err = s.post(line, extra)
		}
	}
	if extra = min(extra, mostKept); err != nil && mailbox.reserveLast(extra) == nil {
		mailbox.posted()
		mailbox.deliverLong(record.Refused(line, err), extra)
	}
	return err
}
