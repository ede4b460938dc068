"""Two network namespaces, and a wire between them that delays and loses IP packets.

Unlike a proxy, it leaves TCP's own time-outs and back-off in play. It needs root.
"""

import collections
import ctypes
import fcntl
import os
import select
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from proxy import DOWN, UP

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
TUNSETIFF, IFF_TUN_WITHOUT_PACKET_INFO = 0x400454CA, 0x1001


def unshare():
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET | CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)


class Namespace:
    """A thread with a network and mounts of its own, which whatever it starts inherits."""

    def __init__(self):
        self.thread = ThreadPoolExecutor(1)
        self.call(unshare)

    def call(self, function, *args, **options):
        return self.thread.submit(function, *args, **options).result()

    def ip(self, *commands):
        self.call(
            subprocess.run, ["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True
        )

    def open_wire(self, mtu):
        fd = self.call(os.open, "/dev/net/tun", os.O_RDWR)
        self.call(
            fcntl.ioctl, fd, TUNSETIFF, struct.pack("16sH22x", b"wire", IFF_TUN_WITHOUT_PACKET_INFO)
        )
        self.call(Path("/proc/sys/net/ipv4/conf/wire/route_localnet").write_text, "1")
        self.ip(f"link set wire up mtu {mtu}")
        return fd


class Network:
    """The client has no loopback of its own: for it, 127.0.0.0/8 is the server's, over the wire."""

    def __init__(self, round_trip=0, bytes_per_second=None):
        self.round_trip, self.rate = round_trip, bytes_per_second
        self.lost = set()  # the directions in which packets vanish
        self.client, self.server = Namespace(), Namespace()
        self.ends = [
            side.open_wire(1500 if self.rate else 16000) for side in (self.client, self.server)
        ]
        self.server.ip("link set lo up", "route add 10.0.0.0/8 dev wire")
        self.moves = 0
        self.change_address()
        self.is_open = True
        self.carrier = threading.Thread(target=self._carry, daemon=True)
        self.carrier.start()

    def change_address(self):
        """As a phone does between Wi-Fi and mobile data: its old address is gone."""
        self.moves += 1
        self.client.ip(
            "address flush dev wire",
            f"address add 10.0.{self.moves}.2/32 dev wire",
            f"route replace 127.0.0.0/8 dev wire src 10.0.{self.moves}.2",
        )

    def _carry(self):
        queues, free_at = (collections.deque(), collections.deque()), [0, 0]
        while self.is_open:
            wake = min((queue[0][0] for queue in queues if queue), default=time.monotonic() + 0.1)
            ready = select.select(self.ends, [], [], max(wake - time.monotonic(), 0))[0]
            for way in (UP, DOWN):
                if self.ends[way] in ready:
                    packet = os.read(self.ends[way], 65536)
                    duration = len(packet) / self.rate if self.rate else 0
                    free_at[way] = max(free_at[way], time.monotonic()) + duration
                    queues[way].append((free_at[way] + self.round_trip / 2, packet))
                while queues[way] and queues[way][0][0] <= time.monotonic():
                    packet = queues[way].popleft()[1]
                    if way not in self.lost:
                        os.write(self.ends[not way], packet)

    def close(self):
        self.is_open = False
        self.carrier.join()
        for fd in self.ends:
            os.close(fd)
