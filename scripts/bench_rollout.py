"""The benchmark of a rollout. docs/performance.md has the method."""

import statistics
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from bench_site import (
    cpu_seconds,
    daemon,
    enter_new_folder,
    make_infra_env,
    run,
    start_service,
    wait_for,
)

AT_ONCE = 10
TARGET_SECONDS = 2
NODE = "{.type},{.object.metadata.name},{.object.spec.unschedulable},{.object.status.conditions[0].status}"
AGENT = (
    "{.type},{.object.status.inventory.hostname},{.object.status.binding.renewal.step},{.object.status.orderedBoot},"
    "{.object.status.phase}"
)

# When each moment was first seen, by host.
moments: dict[str, dict[str, float]] = defaultdict(dict)


def node_moment(kind: str, name: str, is_cordoned: str, is_ready: str) -> str:
    if kind == "DELETED":
        return "deleted"
    return "cordoned" if is_cordoned else "ready" if is_ready == "True" and name in moments["deleted"] else ""


def agent_moment(_kind: str, _name: str, step: str, ordered_boot: str, phase: str) -> str:
    if step == "Recalling":
        return "live" if phase == "Available" else "ordered" if ordered_boot else ""
    return "writing" if phase == "Installing" else ""


def watch(stack: ExitStack, objects: str, fields: str, moment: Callable[..., str]) -> None:
    command = [*f"kubectl get {objects} --watch-only --output-watch-events".split(), "-o", f'jsonpath={fields}{{"\\n"}}']
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(process.kill)

    def note() -> None:
        for line in process.stdout or []:
            words = line.strip().split(",")
            moments[moment(*words)].setdefault(words[1], time.monotonic())

    threading.Thread(target=note, daemon=True).start()


def pool(field: str) -> str:
    return run(f"kubectl -n lab get nodepool prod -o jsonpath={{.status.{field}}}")


def make_cluster(stack: ExitStack, hosts: int) -> None:
    source = make_infra_env(stack)
    run('kubectl -n lab patch infraenv lab --type merge -p {"spec":{"installProfileRef":null,"agentApproval":{"autoApprove":true}}}')
    run(f"muster profile create next -n lab --image {source['url']} --checksum {source['checksum']}")
    Path("programs").symlink_to(sys.argv[1])
    run("muster release create bench --from http://127.0.0.1:8000/programs")
    run("muster cluster create prod -n lab --hosted --release bench --profile lab --skip-add-on kube-proxy --skip-add-on coredns")
    Path("prod").write_text(run("muster kubeconfig prod -n lab"))
    Path("config.json").write_text(run("muster infraenv config lab -n lab"))
    stack.enter_context(daemon(f"muster-agent simulate --config config.json --hosts {hosts} --write-seconds 0 --join --resident", "hosts.log"))
    run(f"muster pool scale prod {hosts} -n lab")
    run("muster pool wait prod -n lab --timeout 30m")
    # A host that enrols within a minute of its last poll is first checked not to be a twin.
    time.sleep(60)


def main() -> None:
    hosts = int(sys.argv[2])
    with ExitStack() as stack:
        enter_new_folder(stack)
        pid, _ = start_service(stack, "--embedded")
        make_cluster(stack, hosts)
        start = time.monotonic()
        run("kubectl --kubeconfig prod get --raw /api/v1/nodes")
        floor = time.monotonic() - start
        watch(stack, "nodes --kubeconfig prod", NODE, node_moment)
        watch(stack, "agents -n lab", AGENT, agent_moment)
        time.sleep(5)
        start, cpu = time.monotonic(), cpu_seconds(pid)
        run(f"muster pool rollout prod -n lab --profile next --max-unavailable {AT_ONCE} --yes")
        total, cpu = time.monotonic() - start, cpu_seconds(pid) - cpu
        wait_for(lambda: pool("updatedReplicas") == str(hosts))
    if any(len(moments[name]) != hosts for name in ["cordoned", "ordered", "live", "deleted", "writing", "ready"]):
        sys.exit(f"a watch has missed steps: { {name: len(seen) for name, seen in moments.items()} }")
    cordons, joins = sorted(moments["cordoned"].values()), sorted(moments["ready"].values())

    def between(first: str, second: str) -> list[float]:
        return [moments[second][name] - then for name, then in moments[first].items()]

    print("| Muster's delay | Median | 99th percentile | Median, to a list of the Nodes | Target |\n|---|---|---|---|---|")
    for name, delays in [
        ("From a Node's Ready to the next cordon", [cordon - join for join, cordon in zip(joins, cordons[AT_ONCE:])]),
        ("From the cordon to the resident's order", between("cordoned", "ordered")),
        ("From the new inventory to the Node's deletion", between("live", "deleted")),
        ("From that to the install's start", between("deleted", "writing")),
    ]:
        median, worst = statistics.median(delays), statistics.quantiles(delays, n=100, method="inclusive")[-1]
        verdict = "met" if worst < TARGET_SECONDS else "met by the median" if median < TARGET_SECONDS else "missed"
        print(f"| {name} | {median:.2f} s | {worst:.2f} s | {median / floor:.1f} | Under {TARGET_SECONDS} s, {verdict} |")
    most = max(index + 1 - sum(join <= cordon for join in joins) for index, cordon in enumerate(cordons))
    print(f"\n{hosts} nodes took {total:.0f} s and {cpu:.0f} s of the service's CPU time. At most {most} were out of service at once.")


if __name__ == "__main__":
    main()
