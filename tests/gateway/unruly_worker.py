"""Stands in for outboard-worker. Its figures are all ones, and it floods each control channel with
questions and nonsense without reading an answer. It counts the channels in its directory."""

import contextlib
import itertools
import os
import socket
import struct
from pathlib import Path

from wire_client import WELCOME, message, string

LISTEN_FD, ANSWER_FD, FIGURES_FD, USES_QUERY = 3, 4, 5, 0x23

session = os.read(0, 4096)[10:26]
os.pwrite(FIGURES_FD, b"\xff" * 8192, 0)
device = string('a "device"\n\\') + struct.pack("<BQIii", 0, 1, 0, 0, -1)
start = struct.pack("<I16s32s32sII", 1, session, b"", b"", 0, 1)
os.write(
    ANSWER_FD, message(WELCOME, start + device + struct.pack("<IIBI", 0, 0, 0, 0) + string(""))
)

listener = socket.socket(fileno=LISTEN_FD)
listener.setblocking(True)
for count in itertools.count(1):
    with listener.accept()[0] as carrier, contextlib.suppress(OSError):
        channel = socket.socket(fileno=socket.recv_fds(carrier, 1, 1)[1][0])
        channel.setblocking(True)
        Path(f"channel-{count}").touch()
        for number in itertools.cycle([0, 127, 128, 2**32 - 1]):
            channel.send(message(USES_QUERY, struct.pack("<QI", 1, number)))
            channel.send(b"\xff" * 70000)
