"""The Compose files keep the promises of docs/deploy.md. No container is started."""

import json
import re
import shlex

import pytest
import typer.main
import yaml
from helpers import ROOT

from kit.cli.app import app
from kit_server.contest import URL_VARIABLE

DOCKER = ROOT / "docker"


class Loader(yaml.SafeLoader):
    pass


Loader.add_constructor("!reset", lambda loader, node: None)


def read(name):
    return yaml.load((DOCKER / name).read_text(), Loader)


COMPOSE, CPU = read("compose.yaml"), read("cpu.yaml")["services"]
SERVICES = COMPOSE["services"] | {"proxy": read("tls.yaml")["services"]["proxy"]}
CAPABILITIES = {"proxy": ["NET_BIND_SERVICE"], "backups": ["CHOWN", "DAC_READ_SEARCH"]}


def having(key, part=""):
    """The services with an entry under this key that holds this text."""
    return {name for name, s in SERVICES.items() if any(part in each for each in s.get(key, []))}


def serve_options(service):
    kit, serve, *words = shlex.split(re.sub(r"\$\{.*?\}", "", service["command"]))
    assert kit == "kit"
    return typer.main.get_command(app).commands[serve].make_context(serve, words).params


@pytest.mark.parametrize("name", SERVICES)
def test_every_container_is_confined(name):
    service = SERVICES[name]
    assert not {"privileged", "pid", "ipc", "userns_mode", "devices"} & set(service)
    assert service.get("network_mode") != "host"
    assert name == "backups" or all(int(number) > 0 for number in service["user"].split(":"))
    assert service["cap_drop"] == ["ALL"] and service["read_only"]
    assert service.get("cap_add") == CAPABILITIES.get(name)
    assert service["security_opt"][0] == "no-new-privileges:true"
    assert name == "worker" or len(service["security_opt"]) == 1
    assert not any(volume.startswith("/") for volume in service["volumes"])


def test_backups_are_in_no_volume_and_root_touches_nothing_else():
    [mount] = SERVICES["backups"]["volumes"]
    assert mount == "${KIT_BACKUPS:-./contest-backups}:/data/server/backups"
    assert having("volumes", mount) == {"backups", "server"}
    assert (SERVICES["backups"]["network_mode"], SERVICES["backups"]["restart"]) == ("none", "no")
    assert "backups" in SERVICES["server"]["depends_on"]
    assert "/docker/contest-backups/" in (ROOT / ".gitignore").read_text().split()


def test_the_worker_has_the_cpu_first():
    visited = sum(SERVICES[name]["cpu_shares"] for name in ("proxy", "server", "postgres"))
    assert visited < SERVICES["worker"]["cpu_shares"] / 10


def test_the_workers_filter_only_refuses():
    assert having("security_opt", "seccomp=seccomp.json") == {"worker"}
    [rule] = json.loads((DOCKER / "seccomp.json").read_text())["syscalls"]
    assert rule["action"] == "SCMP_ACT_ERRNO"
    assert not {"clone", "unshare", "mount", "umount2", "pivot_root"} & set(rule["names"])


def test_the_hosts_proc_is_out_of_the_workers_reach():
    assert having("volumes", "whole-proc:") == having("volumes", ":/root/proc:") == {"worker"}
    assert COMPOSE["volumes"]["whole-proc"]["driver_opts"]["o"] == "hidepid=2"


def test_only_the_server_reaches_the_database():
    assert having("networks", "database") == {"postgres", "server"}
    assert having("volumes", "database-password:") == {"secrets", "postgres", "server"}
    assert having("environment", URL_VARIABLE) == {"server"}
    assert SERVICES["postgres"]["networks"] == ["database"]
    assert SERVICES["worker"]["networks"] == SERVICES["head"]["networks"] == ["cluster"]
    assert all(COMPOSE["networks"][name]["internal"] for name in ("cluster", "database"))


def test_all_of_ray_wants_the_token():
    members = having("networks", "cluster")
    assert members == having("volumes", "ray-token:") - {"secrets"} == {"head", "server", "worker"}
    for service in map(SERVICES.get, members):
        assert service["environment"]["RAY_AUTH_MODE"] == "token"
        assert service["environment"]["RAY_AUTH_TOKEN_PATH"] == "/secrets/ray/token"
        assert "ray-token:/secrets/ray:ro" in service["volumes"]
        assert any(folder.startswith("/tmp:") for folder in service["tmpfs"])
    assert "RAY_USAGE_STATS_ENABLED=0" in (DOCKER / "Dockerfile").read_text()


def test_no_secret_has_a_default():
    for service in SERVICES.values():
        for name, value in service.get("environment", {}).items():
            assert value is None or not name.endswith(("PASSWORD", "SECRET", "TOKEN"))


def test_only_the_server_is_published_and_on_loopback():
    assert having("ports") == {"server", "proxy"}
    assert SERVICES["server"]["ports"] == ["${KIT_LISTEN:-127.0.0.1:8000}:8000"]


def test_the_kit_takes_the_servers_options():
    options = serve_options(SERVICES["server"])
    assert (options["ray"], options["port"]) == ("ray://head:10001", 8000)
    assert serve_options(CPU["server"]) == options | {"device": "cpu"}


def test_the_head_runs_no_job():
    words = set(SERVICES["head"]["command"].split())
    assert {"--head", "--num-cpus=0", "--num-gpus=0", "--include-dashboard=false"} <= words
