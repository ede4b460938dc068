"""A TCP proxy that cuts connections, or swallows their bytes."""

import contextlib
import math
import select
import socket
import struct
import threading
from typing import NamedTuple

UP, DOWN = 0, 1


class Cut(NamedTuple):
    """A connection passes so many bytes in that direction, and then ends."""

    direction: int = UP
    position: float = math.inf
    resets: bool = False


class Proxy:
    """`plan(is_data)` gives each new connection its Cut. Those that came to pass are in `cuts`."""

    def __init__(self, port, plan=lambda is_data: Cut(), address=("127.0.0.1", 0)):
        self.target, self.plan = ("127.0.0.1", port), plan
        self.listener = socket.create_server(address)
        self.port = self.listener.getsockname()[1]
        self.cuts, self.sockets = [], []
        self.turns = math.inf  # a data connection is cut at the client's Nth turn to speak
        self.holes = []  # for each connection, the directions that it has lost for good
        self.outage = set()  # the directions that new connections lose
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near):
        with contextlib.suppress(OSError), near, socket.create_connection(self.target) as far:
            self.sockets += [near, far]
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            is_data = near.recv(1, socket.MSG_PEEK) == b"O"
            cut = self.plan(is_data)
            if self._carry((near, far), cut, self.turns if is_data else math.inf):
                self.cuts.append((is_data, cut))
                for end in (near, far):
                    end.setsockopt(
                        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", cut.resets, 0)
                    )

    def _carry(self, ends, cut, turns):
        """Returns whether it was we who ended the connection."""
        self.holes.append(hole := set(self.outage))
        poller, left, speaker = select.poll(), cut.position, None
        for end in ends:
            poller.register(end, select.POLLIN)
        while True:
            for fd, _ in poller.poll():
                direction = UP if fd == ends[UP].fileno() else DOWN
                if not (data := ends[direction].recv(65536)):
                    return False
                turns -= direction == UP and speaker != UP
                speaker = direction
                if turns <= 0:
                    return True
                if direction == cut.direction:
                    data, left = data[: min(left, len(data))], left - len(data)
                if direction not in hole:
                    ends[not direction].sendall(data)
                if left <= 0:
                    return True

    def fall_silent(self, *directions):
        """Today's connections stay open, but carry nothing more that way."""
        for hole in self.holes:
            hole.update(directions)

    def cut(self):
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        with contextlib.suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.cut()
