"""The measurements of `scripts/bench sharing`, which runs this in a network of its own."""

import argparse
import json
import os
import re
import time
from contextlib import ExitStack
from pathlib import Path

from bench_site import (
    AGENTS,
    APPROVAL,
    Client,
    daemon,
    enter_new_folder,
    make_infra_env,
    run,
    start_service,
    wait_for,
)

SERVICE = "10.9.0.1"


def shape(port: str, mbit: int, enter: str = "") -> None:
    run(f"{enter} tc qdisc add dev {port} root tbf rate {mbit}mbit burst 128k latency 50ms")


def plug_in(stack: ExitStack, number: int, mbit: int) -> str:
    """Makes a network namespace with a shaped link to the switch, and gives the start of a command that runs there."""
    holder = stack.enter_context(daemon("unshare --net sleep infinity", "holders.log"))
    wait_for(lambda: os.readlink(f"/proc/{holder.pid}/ns/net") != os.readlink("/proc/self/ns/net"))
    enter = f"nsenter --net --target {holder.pid}"
    run(f"ip link add port{number} up master switch type veth peer name eth0 netns {holder.pid}")
    run(f"{enter} ip address add 10.9.1.{number}/16 dev eth0")
    run(f"{enter} ip link set eth0 up")
    shape(f"port{number}", mbit)
    shape("eth0", mbit, enter)
    return enter


def metric(service: Client, name: str) -> int:
    found = re.search(rf"^{re.escape(name)} (\d+)$", service.connect()("/metrics").read().decode(), re.MULTILINE)
    return int(found[1]) if found else 0


def install(service: Client, names: list[str]) -> tuple[float, int]:
    """Gives the seconds from the first approval until the last host is done, and the bytes of image that the service has sent."""
    done, sent = 'muster_host_phases{phase="Running"}', "muster_image_sent_bytes_total"
    ask, wanted, before = service.connect(), metric(service, done) + len(names), metric(service, sent)
    start = time.monotonic()
    for name in names:
        ask(f"{AGENTS}/{name}", APPROVAL, "PATCH").read()
    wait_for(lambda: metric(service, done) == wanted, 0.2)
    return time.monotonic() - start, metric(service, sent) - before


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench sharing")
    parser.add_argument("--hosts", type=int, default=32, choices=range(2, 250), metavar="N")
    parser.add_argument("--mbit", type=int, default=100, help="each link's rate; the cores must bear that many hosts at it")
    parser.add_argument("--mib", type=int, default=256, help="the image's size, all of it noise")
    given = parser.parse_args()
    with ExitStack() as stack:
        enter_new_folder(stack)
        run("ip link add switch up type bridge")
        run("ip link add uplink up master switch type veth peer name own")
        run(f"ip address add {SERVICE}/16 dev own")
        run("ip link set own up")
        # The bridge must not answer for the service, which would bypass its shaped link.
        Path("/proc/sys/net/ipv4/conf/all/arp_ignore").write_text("1")
        shape("own", given.mbit)
        shape("uplink", given.mbit)
        _, service = start_service(stack, f"--embedded --no-mdns --advertise https://{SERVICE}:8443", "0.0.0.0")
        make_infra_env(stack, given.mib)
        Path("config.json").write_text(run("muster infraenv config lab -n lab"))
        for number in range(given.hosts + 1):
            host = f"muster-agent simulate --config config.json --hosts 1 --first {number} --download"
            stack.enter_context(daemon(f"{plug_in(stack, number + 1, given.mbit)} {host}", "hosts.log"))
        wait_for(lambda: metric(service, 'muster_hosts{state="known-unbound"}') == given.hosts + 1)
        first, *rack = [agent["metadata"]["name"] for agent in json.load(service.connect()(AGENTS))["items"]]
        alone, copy = install(service, [first])
        run("muster infraenv set lab -n lab --image-sharing Peers")
        together, sent = install(service, rack)
    print(f"{given.mib} MiB, over links of {given.mbit} Mbit/s.\n\n| Measure | Result | Target |\n|---|---|---|")
    print(f"| One host, from the service | {alone:.1f} s | |\n| {given.hosts} hosts that share | {together:.1f} s | |")
    for name, value, target in [("Their ratio", together / alone, 2.5), ("Copies that the service sends", sent / copy, 3)]:
        print(f"| {name} | {value:.2f} | {target}, {'met' if value < target else 'missed'} |")


main()
