"""Brings up loopback in a new network namespace, then becomes the command that it is given."""

import fcntl
import os
import socket
import struct
import sys

SIOCSIFFLAGS: int = 0x8914
IFF_UP: int = 1

fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execvp(sys.argv[1], sys.argv[1:])
