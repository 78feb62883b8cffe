package ibsim

import (
	"encoding/binary"
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"madfs/verbs"
	"madfs/verbs/internal/epoll"
	"madfs/verbs/mad"
)

// A data message is a big-endian header and one MAD.
const (
	offsetDLID   = 0
	offsetSLID   = 4
	offsetDestQP = 8
	offsetSrcQP  = 12
	offsetStatus = 16
	offsetLength = 24
	offsetMAD    = 32
	messageSize  = offsetMAD + mad.Size
)

const batchSize = 64

// answeringTime is about what ibsim takes over a batch. It answers one MAD at a time,
// and waking for the first would take the rest in ones and twos.
var answeringTime = unix.NsecToTimespec(int64(100 * time.Microsecond))

// dataSocket moves batches of messages, one system call a batch. One goroutine
// may send while another receives.
type dataSocket struct {
	file    *os.File // blocking, which keeps it off the runtime's poller
	raw     syscall.RawConn
	arrival *epoll.Set
	in, out messageBatch
}

// mmsghdr is the kernel's struct mmsghdr, which x/sys does not export.
type mmsghdr struct {
	header unix.Msghdr
	length uint32
}

type messageBatch struct {
	messages [batchSize][messageSize]byte
	vectors  [batchSize]unix.Iovec
	headers  [batchSize]mmsghdr

	// The arguments and results of transfer, kept here so that calls allocate nothing.
	call       uintptr
	want, done int
	errno      syscall.Errno
	try        func(fd uintptr)
}

func bindData(name string) (*dataSocket, error) {
	arrival, err := epoll.New()
	if err != nil {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("socket", err), arrival.Close())
	}
	s := &dataSocket{file: os.NewFile(uintptr(fd), name), arrival: arrival}
	s.raw, _ = s.file.SyscallConn() // fails only for a nil file
	s.in.init(unix.SYS_RECVMMSG)
	s.out.init(unix.SYS_SENDMMSG)
	if err := errors.Join(unix.Bind(fd, &unix.SockaddrUnix{Name: name}), arrival.Add(fd)); err != nil {
		s.close()
		return nil, os.NewSyscallError("bind", err)
	}
	return s, nil
}

func (s *dataSocket) connect(name string) error {
	return os.NewSyscallError("connect", unix.Connect(int(s.file.Fd()), &unix.SockaddrUnix{Name: name}))
}

// close ends a receive that waits.
func (s *dataSocket) close() { _, _ = s.arrival.Close(), s.file.Close() }

func (b *messageBatch) init(call uintptr) {
	b.call, b.try = call, b.transfer
	for i := range b.headers {
		b.vectors[i].Base = &b.messages[i][0]
		b.vectors[i].SetLen(messageSize)
		b.headers[i].header.Iov = &b.vectors[i]
		b.headers[i].header.SetIovlen(1)
	}
}

// transfer never blocks, so it need not tell the scheduler that it is in the kernel.
func (b *messageBatch) transfer(fd uintptr) {
	done, _, errno := unix.RawSyscall6(b.call, fd, uintptr(unsafe.Pointer(&b.headers)), uintptr(b.want), unix.MSG_DONTWAIT, 0, 0)
	if b.done, b.errno = int(done), errno; errno != 0 {
		b.done = 0
	}
}

// send posts as many as it can without waiting.
func (s *dataSocket) send(sends []verbs.Send) (posted int, err error) {
	for posted < len(sends) {
		s.out.want = min(len(sends)-posted, batchSize)
		for i := range s.out.want {
			encode(&s.out.messages[i], &sends[posted+i])
		}
		if err := s.raw.Control(s.out.try); err != nil {
			return posted, err
		}
		if s.out.errno != 0 {
			return posted, s.out.errno
		}
		posted += s.out.done
	}
	return posted, nil
}

// receive stores what has arrived in out. The MADs last until the next call.
func (s *dataSocket) receive(out []verbs.Completion, wait bool) (count int, err error) {
	s.in.want = min(len(out), batchSize)
	busy, found := s.in.done >= epoll.Behind, false
	if busy || !wait {
		_, found = s.ReadReady()
	}
	if wait && !found {
		if busy {
			_ = unix.Nanosleep(&answeringTime, nil) // a signal only makes it shorter
		}
		if err := s.arrival.Await(s); err != nil {
			return 0, err
		}
	}
	if s.in.errno != 0 && s.in.errno != unix.EAGAIN {
		return 0, s.in.errno
	}
	for i := range s.in.done {
		if s.in.headers[i].length == messageSize {
			out[count] = decode(&s.in.messages[i])
			count++
		}
	}
	return count, nil
}

// ReadReady implements [epoll.Reader].
func (s *dataSocket) ReadReady() (count int, progress bool) {
	if s.raw.Control(s.in.try) != nil {
		s.in.done, s.in.errno = 0, unix.EBADF
	}
	return s.in.done, s.in.errno != unix.EAGAIN
}

func encode(message *[messageSize]byte, send *verbs.Send) {
	clear(message[:offsetMAD])
	binary.BigEndian.PutUint16(message[offsetDLID:], uint16(send.To.LID))
	if send.To.LID == mad.PermissiveLID {
		// Otherwise it stays 0, and ibsim fills it in.
		binary.BigEndian.PutUint16(message[offsetSLID:], uint16(mad.PermissiveLID))
	}
	binary.BigEndian.PutUint32(message[offsetDestQP:], uint32(send.To.QP))
	binary.BigEndian.PutUint32(message[offsetSrcQP:], uint32(send.MAD.Class().QP()))
	length := copy(message[offsetMAD:], send.MAD)
	clear(message[offsetMAD+length:])
	binary.BigEndian.PutUint64(message[offsetLength:], uint64(length))
}

func decode(message *[messageSize]byte) verbs.Completion {
	m := mad.MAD(message[offsetMAD:])
	// A packet lost on its way back is a response already, so the status decides.
	if binary.BigEndian.Uint32(message[offsetStatus:]) != 0 {
		return verbs.Completion{Kind: verbs.Expired, MAD: m}
	}
	qp := m.Class().QP()
	// Only the length of a table means anything: on a wire, every packet is whole.
	if length := binary.BigEndian.Uint64(message[offsetLength:]); length < mad.Size {
		if clear(m[length:]); m.RMPPActive() {
			m = m[:length]
		}
	}
	from := mad.Address{LID: mad.LID(binary.BigEndian.Uint16(message[offsetSLID:]))}
	if qp != mad.QP0 {
		// The stock clients leave their source QP at 0.
		from.QP = max(qp, mad.QPN(binary.BigEndian.Uint32(message[offsetSrcQP:])))
	}
	return verbs.Completion{Kind: verbs.Received, QP: qp, MAD: m, From: from}
}
