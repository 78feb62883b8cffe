package umad

import (
	"cmp"
	"io/fs"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"madfs/verbs/mad"
)

// abiVersion is the version of the umad interface since Linux 2.6.14.
const abiVersion = "5"

// registerAgent2 is _IOWR(0x1b, 4, struct ib_user_mad_reg_req2). PowerPC encodes
// directions otherwise than x86 and Arm, but read and write together come out the
// same. It is the only ioctl needed: it also selects the 64-byte header, and
// closing a descriptor unregisters.
const registerAgent2 = 3<<30 | unsafe.Sizeof(registration{})<<16 | 0x1b<<8 | 4

// registration is the kernel's ib_user_mad_reg_req2. Class 0 makes a client,
// which receives only the responses to its own requests.
type registration struct {
	agent   agentID // filled in by the kernel
	qp      mad.QPN
	class   mad.Class
	version mad.Version
	_       uint16
	_       uint32 // flags
	methods mad.MethodMask
	oui     mad.OUI
	rmpp    bool // rmpp_version, 0 or 1
	_       [3]byte
}

// agentID names a registration within its descriptor.
type agentID uint32

// descriptor is an open umad device: all that this package asks of the kernel
// beside sysfs. Errors are bare errnos, and EIO once it is closed.
type descriptor interface {
	// fd is readable while a record is queued or the device is gone.
	fd() int
	register(registration) (agentID, error)
	// write posts the frames of the given size that fill buf, up to the first that
	// is refused. It returns the bytes taken; the error shows only if that is none.
	// Only writes of one frame may overlap another write.
	write(buf []byte, frameSize int) (int, error)
	// rehearse tries a write that cannot send, since the MAD's data is unreadable.
	// The kernel judges the address first, so EFAULT means that it was accepted.
	rehearse(Header) error
	// read stores one record in each frame of buf, and stops after one that is
	// short. It returns the bytes stored; the error shows only if that is none.
	read(buf []byte, frameSize int) (int, error)
	close()
}

// deviceFile is the real descriptor. It is no os.File, which would put itself on
// the runtime's poller beside the port's epoll set.
type deviceFile struct {
	inUse  sync.RWMutex // keeps the number from being reused under a system call
	number int

	readVector, writeVector []unix.Iovec
}

func openDeviceFile(path string) (descriptor, error) {
	number, err := unix.Open(path, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &deviceFile{number: number}, nil
}

func (f *deviceFile) fd() int { return f.number }

func (f *deviceFile) register(r registration) (agentID, error) {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(f.number), registerAgent2, uintptr(unsafe.Pointer(&r)))
	if errno != 0 {
		return 0, errno
	}
	return r.agent, nil
}

func (f *deviceFile) write(buf []byte, frameSize int) (int, error) {
	if len(buf) == frameSize {
		return f.transfer(unix.SYS_WRITE, unsafe.Pointer(&buf[0]), len(buf))
	}
	f.writeVector = split(f.writeVector[:0], buf, frameSize)
	return f.transfer(unix.SYS_WRITEV, unsafe.Pointer(&f.writeVector[0]), len(f.writeVector))
}

func (f *deviceFile) rehearse(h Header) error {
	const readable = frameSize / 2 // the kernel takes the MAD's headers with its own
	page := unix.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 2*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	frame := memory[page-readable:][:frameSize]
	h.AppendTo(frame[:0])
	if err = unix.Mprotect(memory[page:], unix.PROT_NONE); err == nil {
		_, err = f.write(frame, frameSize)
	}
	return cmp.Or(err, unix.Munmap(memory))
}

func (f *deviceFile) read(buf []byte, frameSize int) (int, error) {
	if len(buf) == frameSize {
		return f.transfer(unix.SYS_READ, unsafe.Pointer(&buf[0]), len(buf))
	}
	f.readVector = split(f.readVector[:0], buf, frameSize)
	return f.transfer(unix.SYS_READV, unsafe.Pointer(&f.readVector[0]), len(f.readVector))
}

// transfer makes the call itself because unix.Readv and unix.Writev allocate
// for more than eight elements.
func (f *deviceFile) transfer(call uintptr, data unsafe.Pointer, count int) (int, error) {
	f.inUse.RLock()
	defer f.inUse.RUnlock()
	if f.number < 0 {
		return 0, unix.EIO
	}
	for {
		n, _, errno := unix.Syscall(call, uintptr(f.number), uintptr(data), uintptr(count))
		switch errno {
		case 0:
			return int(n), nil
		case unix.EINTR:
		default:
			return 0, errno
		}
	}
}

func (f *deviceFile) close() {
	f.inUse.Lock()
	defer f.inUse.Unlock()
	_ = unix.Close(f.number) // umad's release cannot fail
	f.number = -1
}

// split appends an element for each frame: umad takes each for a call of its own.
func split(vector []unix.Iovec, buf []byte, frameSize int) []unix.Iovec {
	for at := 0; at < len(buf); at += frameSize {
		element := unix.Iovec{Base: &buf[at]}
		element.SetLen(frameSize)
		vector = append(vector, element)
	}
	return vector
}
