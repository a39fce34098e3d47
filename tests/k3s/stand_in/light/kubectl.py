"""The few forms of `k3s kubectl` that tests need."""

import json
import os
import sys
import time

from ..common import KUBECONFIG, now, read
from .api import Refused, get, local_cluster, node_in, not_found, unreachable
from .world import Json, World

WITH_VALUE = {"namespace", "output", "request-timeout", "timeout", "kubeconfig"}
SWITCHES = {"raw", "overwrite", "ignore-daemonsets", "delete-emptydir-data", "ignore-not-found", "wait"}
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
Flags = dict[str, str]


def parse(args: list[str]) -> tuple[list[str], Flags]:
    """A switch that is false has the value ""."""
    words, flags = [], {"wait": "true"}
    rest = iter(args)
    for arg in rest:
        key, equals, value = arg.lstrip("-").partition("=")
        key = {"n": "namespace", "o": "output"}.get(key, key)
        if not arg.startswith("-"):
            words.append(arg)
        elif key in WITH_VALUE:
            flags[key] = value if equals else next(rest, "")
        elif key in SWITCHES:
            flags[key] = "" if value == "false" else "true"
            words += [value] if key == "raw" and value.startswith("/") else []
        else:
            raise Refused(f"error: the stand-in kubectl lacks the flag {arg}")
    return words, flags


def polls(flags: Flags) -> range:
    """kubectl would wait for ever without a timeout. The stand-in gives up after ten minutes."""
    timeout = flags.get("timeout", "0s")
    if not timeout[:-1].isdigit() or timeout[-1] not in "smh":
        raise Refused(f'error: invalid argument "{timeout}" for "--timeout" flag')
    return range((int(timeout[:-1]) * 60 ** "smh".index(timeout[-1]) or 600) * 10)


def cordon(node: Json, on: bool) -> None:
    already = "already " * (node["spec"].get("unschedulable", False) == on)
    taints = [taint for taint in node["spec"].get("taints", []) if taint != CORDON] + [CORDON] * on
    node["spec"] = {key: value for key, value in (("unschedulable", on), ("taints", taints)) if value}
    print(f"node/{node['metadata']['name']} {already}{'cordoned' if on else 'uncordoned'}")


def annotate(node: Json, changes: list[str], flags: Flags) -> None:
    annotations = dict(node["metadata"]["annotations"])
    for key, equals, value in (change.partition("=") for change in changes):
        if not equals and not key.endswith("-"):
            raise Refused("error: at least one annotation update is required")
        if not equals:
            annotations.pop(key[:-1], None)
        elif annotations.get(key, value) == value or flags.get("overwrite"):
            annotations[key] = value
        else:
            found = f"'{key}' already has a value ({annotations[key]})"
            raise Refused(f"error: --overwrite is false but found the following declared annotation(s): {found}")
    node["metadata"]["annotations"] = annotations
    print(f"node/{node['metadata']['name']} annotated")


def drain(name: str, flags: Flags) -> None:
    """A budget keeps its pod. So does a dead kubelet, which never confirms that the pod has ended."""
    for attempt in polls(flags):
        with World() as world:
            cluster = local_cluster(world)
            if attempt == 0:
                cordon(node_in(cluster, name), True)
            pods = cluster["objects"]["pods"]
            left = []
            for pod in [pod for pod in pods if pod["spec"]["nodeName"] == name]:
                metadata = pod["metadata"]
                if metadata["ownerReferences"][0]["kind"] == "DaemonSet":
                    if not flags.get("ignore-daemonsets"):
                        raise Refused(f'error: unable to drain node "{name}": cannot delete DaemonSet-managed Pods')
                elif metadata["labels"]["kind"] == "blocked" or not world.kubelet_up(cluster, name):
                    left.append(metadata)
                else:
                    pods.remove(pod)
                    print(f"evicting pod default/{metadata['name']}\npod/{metadata['name']} evicted")
        if not left:
            return print(f"node/{name} drained")
        errors = [f'error when evicting pods/"{pod["name"]}" -n "default"' for pod in left]
        for pod, error in zip(left, errors):
            if attempt % 50 == 0 and pod["labels"]["kind"] == "blocked":
                cause = "Cannot evict pod as it would violate the pod's disruption budget."
                print(f"{error} (will retry after 5s): {cause}", file=sys.stderr)
        time.sleep(0.1)
    causes = ", ".join(f"{error}: global timeout reached: {flags.get('timeout')}" for error in errors)
    raise Refused(f'error: unable to drain node "{name}" due to error: {causes}, continuing command...')


def delete(kind: str, names: list[str], flags: Flags) -> None:
    with World() as world:
        held = local_cluster(world)[kind] if kind == "nodes" or flags.get("namespace") == "kube-system" else {}
        missing = [str(not_found(kind, name)) for name in names if name not in held]
        for name in [name for name in names if name in held]:
            if kind == "nodes":
                held[name]["metadata"].setdefault("deletionTimestamp", now())
            else:
                del held[name]
            print(f'{kind[:-1]} "{name}" deleted')
    if missing and not flags.get("ignore-not-found"):
        raise Refused("\n".join(missing))
    if kind == "nodes" and flags["wait"]:
        for _ in polls(flags):
            with World() as world:
                nodes = local_cluster(world)["nodes"]
            if not any("deletionTimestamp" in nodes[name]["metadata"] for name in names if name in nodes):
                return
            time.sleep(0.1)
        raise Refused(f"error: timed out waiting for the condition on nodes/{names[0]}")


def at_once(world: World, words: list[str], flags: Flags) -> None:
    match words:
        case ["get", path] if flags.get("raw") and (body := get(world, path)) is not None:
            print(body, end="")
        case ["get", "secret" | "secrets"] if (flags.get("namespace"), flags.get("output")) == ("kube-system", "name"):
            print("\n".join(f"secret/{name}" for name in sorted(["k3s-serving", *local_cluster(world)["secrets"]])))
        case ["annotate", "node" | "nodes", name, *changes] if changes:
            annotate(node_in(local_cluster(world), name), changes, flags)
        case ["cordon" | "uncordon" as verb, name]:
            cordon(node_in(local_cluster(world), name), verb == "cordon")
        case ["create", "configmap", name]:
            if name in (names := local_cluster(world)["objects"]["configmaps"]):
                raise Refused(f'error: failed to create configmap: configmaps "{name}" already exists')
            names.append(name)
            print(f"configmap/{name} created")
        case ["get", "configmap", name] if "output" not in flags:
            if name not in local_cluster(world)["objects"]["configmaps"]:
                raise not_found("configmaps", name)
            print(f"NAME   DATA   AGE\n{name}   0      1s")
        case _:
            raise Refused(f"error: the stand-in kubectl lacks this form of: {' '.join(words)}")


def run(words: list[str], flags: Flags) -> None:
    path = flags.get("kubeconfig") or os.environ.get("KUBECONFIG") or KUBECONFIG
    if "kubeconfig" in flags and not os.path.exists(path):
        raise Refused(f"error: stat {path}: no such file or directory")
    match words:
        case ["config", "view"] if flags.get("raw") and flags.get("output") == "json":
            sys.path.append("/usr/lib/python3/dist-packages")
            import yaml

            empty = {"kind": "Config", "apiVersion": "v1", "clusters": None, "users": None, "contexts": None}
            print(json.dumps(yaml.safe_load(read(path)) or empty, indent=4))
        case _ if not os.path.exists(path):
            raise unreachable("localhost:8080")
        case ["get", "/db/info"] if "https://127.0.0.1:" not in read(path):
            raise Refused("Error from server (Forbidden): forbidden")
        case ["drain", name]:
            drain(name, flags)
        case ["delete", "node" | "nodes" | "secret" | "secrets" as kind, *names] if names:
            delete(kind.removesuffix("s") + "s", names, flags)
        case _:
            with World() as world:
                at_once(world, words, flags)


def main(args: list[str]) -> int:
    try:
        run(*parse(args))
    except Refused as refusal:
        print(refusal, file=sys.stderr)
        return 1
    return 0
