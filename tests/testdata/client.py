"""Uses the agent in the working directory as Python programs do, and prints ok."""
import errno
import json
import os
import shutil
import signal
import struct
import threading


def send(count):
    with open("send", "w") as file:
        for i in range(count):
            print(f"get NodeInfo lid:7 id={i}", file=file)


def failure(call):
    try:
        call()
    except OSError as error:
        return error.errno


def first_line():
    with open("recv") as file:
        return file.readline()


def bad_line():
    with open("send", "w") as file:
        file.write("get nd id=good\noops\nget nd id=late\n")


class Alarm(Exception):
    pass


def ring(*_):
    raise Alarm


# Nothing to read: O_NONBLOCK says so, and a signal ends the wait.
fd = os.open("recv", os.O_RDONLY | os.O_NONBLOCK)
assert failure(lambda: os.read(fd, 4096)) == errno.EAGAIN
os.close(fd)
signal.signal(signal.SIGALRM, ring)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    raise AssertionError(first_line())
except Alarm:
    pass

# Nor is a signal held up by another thread that waits on the same descriptor.
fd, got = os.open("recv", os.O_RDONLY), []
thread = threading.Thread(target=lambda: got.append(os.pread(fd, 4096, 0)))
thread.start()
thread.join(0.05)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    os.pread(fd, 4096, 0)
except Alarm:
    pass
send(1)
thread.join()
os.close(fd)
assert got[0].startswith(b"id=0 status=ok "), got

send(1000)
with open("recv.json") as file:
    assert sorted(int(json.loads(line)["id"]) for line in file) == list(range(1000))

send(10)
lines = [first_line() for _ in range(5)]
with open("recv") as file:
    lines += file.read().splitlines()
assert sorted(line.split()[0] for line in lines) == [f"id={i}" for i in range(10)], lines

assert failure(bad_line) == errno.EINVAL
with open("recv") as file:
    assert [line.split()[0] for line in file] == ["id=good"]

# An ib_user_mad frame, written in two pieces, gets its own TID back.
mad = struct.pack(">4B4xQH6x", 1, 1, 1, 1, 0x1122334455667788, 0x10).ljust(256, b"\0")
frame = (struct.pack("=5I", 0, 0, 60000, 0, 320) + struct.pack(">8xH", 7)).ljust(64, b"\0") + mad
with open("send.raw", "wb", buffering=0) as file:
    file.write(frame[:30])
    file.write(frame[30:])
with open("recv.raw", "rb") as file:
    answer = file.read()
assert len(answer) == 320 and answer[72:80] == mad[8:16] and answer[128:136] == b"leaf 01\0", answer

agent = os.getcwd()
os.chdir("..")
shutil.rmtree(agent)
assert not os.path.exists(agent)
print("ok")
