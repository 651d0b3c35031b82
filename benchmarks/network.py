"""Hosts on one machine: network namespaces, joined only by a switch that delays every packet.

It needs Linux, root and iproute2. The switch is a thread here, so the kernel needs no netem.
"""

import fcntl
import os
import select
import socket
import struct
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

# From linux/if_tun.h. With the offloads, TCP hands over 64 kB at a time.
_SET_INTERFACE, _SET_OFFLOAD = 0x400454CA, 0x400454D0
_TUN_WITH_HEADER, _CHECKSUM_AND_SEGMENTS = 0x0001 | 0x1000 | 0x4000, 0x01 | 0x02
_HEADER, _LARGEST = 10, 2**17
_SOURCE, _TARGET = slice(_HEADER + 12, _HEADER + 16), slice(_HEADER + 16, _HEADER + 20)


class Network:
    """The hosts, by name. Each has a `disk` of its own, mounted at the same path."""

    def __init__(self, stack: ExitStack, names: list[str], folder: Path, delay: float) -> None:
        self.addresses = {name: f"10.77.0.{i}" for i, name in enumerate(names, 1)}
        self.disk, self.cut_off = folder / "disks", set[str]()
        self._stack, self._delay, self._running = stack, delay, True
        self._ports = {socket.inet_aton(self.addresses[name]): self._add(name) for name in names}
        switch = threading.Thread(target=self._forward)
        switch.start()
        stack.callback(switch.join)
        stack.callback(setattr, self, "_running", False)

    def line(self, host: str, *command: object) -> list[str]:
        """The command line that runs a command on a host, which sees no other host's disk."""
        mount = 'mount --bind "$0/$1" "$0" && cd "$0" && export TMPDIR="$0" && shift && exec "$@"'
        inside = ["ip", "netns", "exec", self._space(host), "sh", "-c", mount, self.disk, host]
        return [*map(str, inside), *map(str, command)]

    def start(self, host: str, *command: object, **options: Any) -> Any:
        """A process on a host, which ends with the network."""
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = psutil.Popen(self.line(host, *command), **quiet | options)
        self._stack.callback(stop, process)
        return process

    def _space(self, host: str) -> str:
        return f"swarmcluster-{os.getpid()}-{host}"

    def _add(self, host: str) -> int:
        (self.disk / host).mkdir(parents=True)
        space, device = self._space(host), f"sc{os.getpid() % 10**6}-{self.addresses[host][8:]}"
        _ip("netns", "add", space)
        self._stack.callback(_ip, "netns", "delete", space)
        port = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
        self._stack.callback(os.close, port)
        fcntl.ioctl(port, _SET_INTERFACE, struct.pack("16sH22x", device.encode(), _TUN_WITH_HEADER))
        fcntl.ioctl(port, _SET_OFFLOAD, _CHECKSUM_AND_SEGMENTS)
        _ip("link", "set", device, "netns", space)
        _ip("-n", space, "address", "add", f"{self.addresses[host]}/24", "dev", device)
        _ip("-n", space, "link", "set", device, "txqueuelen", "10000", "mtu", "9000", "up")
        _ip("-n", space, "link", "set", "lo", "up")
        return port

    def _forward(self) -> None:
        under_way: deque[tuple[float, bytes]] = deque()
        while self._running:
            wait = max(under_way[0][0] - time.monotonic(), 0) if under_way else 0.1
            for port in select.select(list(self._ports.values()), [], [], wait)[0]:
                with suppress(BlockingIOError):
                    while True:
                        under_way.append((time.monotonic() + self._delay, os.read(port, _LARGEST)))
            while under_way and under_way[0][0] <= time.monotonic():
                packet = under_way.popleft()[1]
                lost = {socket.inet_aton(self.addresses[host]) for host in [*self.cut_off]}
                if packet[_TARGET] in self._ports and not lost & {packet[_SOURCE], packet[_TARGET]}:
                    os.write(self._ports[packet[_TARGET]], packet)


@contextmanager
def network(names: list[str], folder: Path, round_trip: float) -> Iterator[Network]:
    """Hosts that reach one another in `round_trip` seconds, and nothing else."""
    with ExitStack() as stack:
        yield Network(stack, names, folder, round_trip / 2)


def stop(process: Any) -> None:
    """End a process that was started here, and its children."""
    with suppress(psutil.NoSuchProcess):
        for one in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                one.kill()
    process.wait()


def _ip(*arguments: str) -> None:
    subprocess.run(["ip", *arguments], check=True)
