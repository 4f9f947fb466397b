"""Machines that are network namespaces on a bridge of their own, and launchers that reach them."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from commands import BenchError, Command, run

SUBNET = "10.77.0"
# A launcher waits for a host that is cut off until TCP gives up, which by default takes 15 minutes.
GIVE_UP_SOON = "echo 4 > /proc/sys/net/ipv4/tcp_retries2"
HOLD = ["sh", "-c", "echo && exec cat"]  # says that it is there, and stays until its input ends
MPIS = {"openmpi": "Open MPI", "mpich": "MPICH"}

# Stands in for ssh: OPTIONS HOST COMMAND...
AGENT = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1
shift
exec nsenter -t "$(cat {folder}/$host.pid)" -n -u -m sh -c "$*"
"""


@dataclass(frozen=True)
class Network:
    """Nothing in it can reach, or be reached from, the real network."""

    folder: Path
    enter: Command
    hosts: list[str]

    def shell(self, script: str) -> None:
        run([*self.enter, "sh", "-ec", script])

    def local(self, mpi: str, workers: int, bound: bool = False) -> Command:
        """Starts workers that share memory."""
        binding = "core" if bound else "none"
        options = ["--allow-run-as-root", "--oversubscribe"] if mpi == "openmpi" else []
        cache = ["env", f"ETUDE_CACHE={self.folder}/cache"]
        return [*self.enter, f"mpirun.{mpi}", *options, "--bind-to", binding, "-n", str(workers), *cache]

    def remote(self, mpi: str, workers: int) -> Command:
        """Starts one worker on each of the first hosts, with a cache of its own. They talk TCP."""
        hosts, agent = ",".join(self.hosts[:workers]), self.folder / "agent"
        options: Command = ["-launcher", "rsh", "-launcher-exec", agent, "-iface", "br0", "-hosts", hosts]
        options += ["-genv", "UCX_TLS", "tcp,self", "-genv", "UCX_NET_DEVICES", "eth0"]
        if mpi == "openmpi":
            options = [
                "--allow-run-as-root",
                "--bind-to",
                "none",
                "--host",
                hosts,
                "--mca",
                "plm_rsh_agent",
                agent,
            ]
            options += [
                "--mca",
                "plm_rsh_no_tree_spawn",
                "1",
                "--mca",
                "pml",
                "ob1",
                "--mca",
                "btl",
                "tcp,self",
            ]
            options += ["-x", "ETUDE_WORKER_TIMEOUT"]
        cache = ["sh", "-c", f'ETUDE_CACHE={self.folder}/cache-$(uname -n) exec "$@"', "-"]
        return [*self.enter, f"mpirun.{mpi}", *options, "-n", str(workers), *cache]

    def set_link(self, host: int, state: str) -> None:
        self.shell(f"ip link set link{host} {state}")


def hold(stack: ExitStack, command: Command) -> int:
    process = stack.enter_context(
        subprocess.Popen([*command, *HOLD], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    )
    if not (process.stdout and process.stdout.readline()):
        raise BenchError(
            "cannot make network namespaces: this needs unprivileged user namespaces, and iproute2"
        )
    return process.pid


@contextmanager
def network(folder: Path, hosts: int = 0) -> Iterator[Network]:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "agent").write_text(AGENT.format(folder=folder))
    (folder / "agent").chmod(0o755)
    with ExitStack() as stack:
        outer = hold(stack, ["unshare", "-rn"])
        enter: Command = ["nsenter", "-t", str(outer), "-U", "-n", "--preserve-credentials"]
        made = Network(folder, enter, [f"{SUBNET}.{number + 1}" for number in range(hosts)])
        made.shell(
            f"ip link set lo up; ip link add br0 type bridge; ip address add {SUBNET}.254/24 dev br0;"
            "ip link set dev br0 up"
        )
        made.shell(GIVE_UP_SOON)
        for number, address in enumerate(made.hosts):
            # With a sysfs of its own, where MPICH looks for network devices.
            holder = hold(stack, [*enter, "unshare", "-num"])
            (folder / f"{address}.pid").write_text(str(holder))
            made.shell(
                f"ip link add link{number} type veth peer name eth0 netns {holder};"
                f"ip link set link{number} master br0 up;"
                f"nsenter -t {holder} -n -u -m sh -ec 'hostname host{number}; mount -t sysfs sysfs /sys;"
                f"{GIVE_UP_SOON};"
                f"ip link set lo up; ip address add {address}/24 dev eth0; ip link set eth0 up'"
            )
        yield made
