import json
import re
import subprocess

import kubernetes_validate
import yaml

from shapewire_server.settings import parse_settings
from testkit.support import ROOT, program


def output_of(*command):
    return subprocess.check_output(command, cwd=ROOT, text=True)


def assert_known(environment):
    """Each variable must be one that changes the server's settings."""
    for name, value in environment.items():
        value = str(ROOT) if name == "SHAPEWIRE_DATA_ROOT" else value
        assert parse_settings([], {name: value}) != parse_settings([], {})


def compose_services():
    return json.loads(output_of(program("docker-compose"), "config", "--format", "json"))[
        "services"
    ]


def proxy_setting(name):
    return re.search(rf"^{name} (\w+);", (ROOT / "deploy/proxy/nginx.conf").read_text(), re.M)[1]


def test_compose_takes_a_bare_folder_name_and_never_creates_it(monkeypatch):
    monkeypatch.setenv("SHAPEWIRE_DATA", "data")
    data = compose_services()["decoder"]["volumes"][0]
    assert (data["type"], data["source"]) == ("bind", str(ROOT / "data"))
    assert data["bind"] == {"create_host_path": False}


def test_the_proxy_has_few_workers_and_time_to_drain():
    assert int(proxy_setting("worker_processes")) <= 4
    proxy, drain = compose_services()["proxy"], proxy_setting("worker_shutdown_timeout")
    assert proxy["stop_signal"] == "SIGQUIT"
    assert int(proxy["stop_grace_period"].removesuffix("s")) > int(drain.removesuffix("s"))


def test_compose_publishes_only_the_proxy_and_only_on_loopback():
    services = compose_services()
    published = {name: s["ports"][0]["host_ip"] for name, s in services.items() if "ports" in s}
    assert published == {"proxy": "127.0.0.1"}
    for service in services.values():
        assert service["read_only"]
        binds = [volume for volume in service["volumes"] if volume["type"] == "bind"]
        assert all(bind["read_only"] and (ROOT / bind["source"]).exists() for bind in binds)
        assert_known(service.get("environment", {}))


def test_compose_stores_queues_on_a_volume_that_the_server_may_write():
    queues = compose_services()["queues"]
    folder = queues["environment"]["SHAPEWIRE_QUEUE_DIR"]
    mounts = {v["target"]: (v["type"], v.get("read_only", False)) for v in queues["volumes"]}
    assert mounts == {
        "/data": ("bind", True),
        "/cache": ("volume", False),
        folder: ("volume", False),
    }
    image = (ROOT / "Dockerfile").read_text()
    assert f"install -d -m 700 -o 10001 -g 10001 {folder}\nVOLUME {folder}\n" in image
    assert f"SHAPEWIRE_QUEUE_DIR={folder} " in image


def test_compose_keeps_indexes_on_one_volume_that_the_servers_may_write():
    for server in map(compose_services().get, ["decoder", "queues"]):
        folder = server["environment"]["SHAPEWIRE_CACHE_DIR"]
        (mount,) = (volume for volume in server["volumes"] if volume["target"] == folder)
        assert (mount["source"], mount.get("read_only", False)) == ("cache", False)
        assert f"-o 10001 -g 10001 {folder}\n" in (ROOT / "Dockerfile").read_text()


def test_kubernetes_manifests_fit_the_schema_and_each_other():
    objects = list(
        yaml.safe_load_all(output_of(program("kubectl"), "kustomize", "deploy/kubernetes"))
    )
    for described in objects:
        kubernetes_validate.validate(described, "1.34", strict=True)
    by_kind = {}
    for described in objects:
        by_kind.setdefault(described["kind"], {})[described["metadata"]["name"]] = described
    assert {d["metadata"].get("namespace") for d in objects} == {None, *by_kind["Namespace"]}
    pods = {name: d["spec"]["template"] for name, d in by_kind["Deployment"].items()}
    selectors = [service["spec"]["selector"] for service in by_kind["Service"].values()]
    assert sorted(selectors, key=str) == sorted(
        (p["metadata"]["labels"] for p in pods.values()), key=str
    )
    assert pods["proxy"]["spec"]["volumes"][0]["configMap"]["name"] in by_kind["ConfigMap"]
    for name in ("decoder", "queues"):
        (container,) = pods[name]["spec"]["containers"]
        assert container["readinessProbe"]["grpc"] == {"port": 50051}
        variables = {variable["name"]: variable for variable in container["env"]}
        assert_known({name: variable.get("value", "true") for name, variable in variables.items()})
        # Only the cluster's owner can say that tokens are safe in the clear.
        source = variables["SHAPEWIRE_PRIVATE_NETWORK"]["valueFrom"]["configMapKeyRef"]["name"]
        assert source not in by_kind["ConfigMap"]
        instructions = (ROOT / "deploy/kubernetes/kustomization.yaml").read_text()
        assert f"create configmap {source} " in instructions
        mounts = {mount["mountPath"]: mount for mount in container["volumeMounts"]}
        assert "readOnly" not in mounts[variables["SHAPEWIRE_CACHE_DIR"]["value"]]
        policy = by_kind["NetworkPolicy"]["servers"]["spec"]
        (selected,) = policy["podSelector"]["matchExpressions"]
        assert pods[name]["metadata"]["labels"][selected["key"]] in selected["values"]
        sources = {
            port["port"]: rule["from"] for rule in policy["ingress"] for port in rule["ports"]
        }
        assert sources.keys() == {port["name"] for port in container["ports"]}
        assert sources["grpc"] == [
            {"podSelector": {"matchLabels": pods["proxy"]["metadata"]["labels"]}}
        ]
    budgets = {name: budget["spec"] for name, budget in by_kind["PodDisruptionBudget"].items()}
    assert {name: budget["selector"]["matchLabels"] for name, budget in budgets.items()} == {
        name: pods[name]["metadata"]["labels"] for name in ("decoder", "proxy")
    }
    queues = pods["queues"]["spec"]
    (server,) = queues["containers"]
    (folder,) = (each["value"] for each in server["env"] if each["name"] == "SHAPEWIRE_QUEUE_DIR")
    (mount,) = (each for each in server["volumeMounts"] if each["mountPath"] == folder)
    (volume,) = (each for each in queues["volumes"] if each["name"] == mount["name"])
    assert volume["persistentVolumeClaim"]["claimName"] in by_kind["PersistentVolumeClaim"]
    assert (queues["securityContext"]["fsGroup"], "readOnly" in mount) == (10001, False)
