"""Machines as Linux network namespaces, joined only to one another. It needs root, iproute2 and nftables."""

import ctypes
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

_CLONE_NEWNET = 0x40000000


class Lab:
    """A machine comes into being when it is first named. Its interface on network N is `lanN`."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._prefix = stack, f"treevote-{os.urandom(4).hex()}-"
        self._made: set[str] = set()
        self._n_networks = 0

    def namespace(self, machine: str) -> str:
        name = self._prefix + machine
        if name not in self._made:
            _run("ip", "netns", "add", name)
            self._stack.callback(_run, "ip", "netns", "delete", name)
            self._made.add(name)
            self.ip(machine, "link set lo up")
        return name

    def command(self, machine: str, *words: str | Path) -> list[str]:
        return ["ip", "netns", "exec", self.namespace(machine), *map(str, words)]

    def ip(self, machine: str, *lines: str) -> str:
        return _run("ip", "-netns", self.namespace(machine), "-json", "-stats", "-batch", "-", text="\n".join(lines))

    def network(self, *machines: str) -> dict[str, str]:
        """Put these machines on a switch of their own, and give each one's address there."""
        self._n_networks += 1
        lan = f"lan{self._n_networks}"
        addresses = {machine: f"10.77.{self._n_networks}.{host}" for host, machine in enumerate(machines, 1)}
        # Without IPv6 addresses and multicast snooping, the kernel says nothing of its own accord.
        self.ip("switch", f"link add {lan} type bridge mcast_snooping 0", *_up(lan))
        for host, (machine, address) in enumerate(addresses.items()):
            port = f"{lan}-{host}"
            peer = f"peer name {lan} netns {self.namespace(machine)}"
            self.ip("switch", f"link add {port} master {lan} type veth {peer}", *_up(port))
            self.ip(machine, f"address add {address}/24 dev {lan}", *_up(lan))
        return addresses

    def behind_router(self, router: str, *machines: str) -> None:
        """A private network, whose machines reach the router's other networks through NAT."""
        inside = self.network(router, *machines)
        _run(*self.command(router, "sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward"))
        self._filter(router, "type nat hook postrouting priority srcnat", "masquerade")
        for machine in machines:
            self.ip(machine, f"route add default via {inside[router]}")

    def close_ports(self, machine: str) -> None:
        """New connections from outside get no answer at all."""
        self._filter(machine, "type filter hook input priority filter", 'iif != "lo" tcp flags & (syn|ack) == syn drop')

    def traffic(self, machine: str) -> tuple[int, int]:
        """The bytes and the packets so far, both ways, on all of a machine's interfaces. Ethernet headers count."""
        links = [link for link in json.loads(self.ip(machine, "link show")) if link["ifname"] != "lo"]
        ways = [link["stats64"][way] for link in links for way in ("rx", "tx")]
        return sum(way["bytes"] for way in ways), sum(way["packets"] for way in ways)

    def _filter(self, machine: str, hook: str, rule: str) -> None:
        _run(
            *self.command(machine, "nft", "-f", "-"), text=f"table ip lab {{\nchain only {{\n{hook};\n{rule}\n}}\n}}\n"
        )


@contextmanager
def new_lab() -> Iterator[Lab]:
    with ExitStack() as stack:
        yield Lab(stack)


@cache
def can_make_labs() -> bool:
    if os.geteuid() != 0 or not (shutil.which("ip") and shutil.which("nft")):
        return False
    try:
        with new_lab() as lab:
            lab.behind_router("router", "inside")
    except OSError:
        return False
    return True


def enter(namespace: str) -> None:
    """Move this thread, and those that it starts, to a machine."""
    with Path("/run/netns", namespace).open() as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), f"Cannot enter {namespace}")


def _up(interface: str) -> tuple[str, str]:
    return f"link set {interface} addrgenmode none", f"link set {interface} up"


def _run(*command: str, text: str = "") -> str:
    ran = subprocess.run(command, input=text, capture_output=True, text=True)
    if ran.returncode:
        raise OSError(f"{' '.join(command)}: {ran.stderr.strip()}")
    return ran.stdout
