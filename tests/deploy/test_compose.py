"""deploy/compose.yaml on a real Docker engine. The tests share one cluster, and only the last changes its members.

Set TREEVOTE_TEST_COMPOSE=1 to run them. They build a base image with debootstrap, as root, unless BASE_IMAGE names one.
"""

import json
import os
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.deploy.base_image import import_base_image

pytestmark = [
    pytest.mark.skipif(not os.environ.get("TREEVOTE_TEST_COMPOSE"), reason="TREEVOTE_TEST_COMPOSE is not set"),
    pytest.mark.slow,
    pytest.mark.timeout(2400),  # whichever comes first builds the images
]

COMPOSE_FILE = Path(__file__).parents[2] / "deploy/compose.yaml"
NAMES = [f"node-{number}" for number in range(1, 6)]
DEADLINE_S = 180


def docker(*arguments):
    return output_of(["docker", *arguments])


def output_of(command, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1200, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def until(condition):
    deadline = time.monotonic() + DEADLINE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(1)


class Cluster:
    def __init__(self, project, base_image):
        has_plugin = subprocess.run(["docker", "compose", "version"], capture_output=True).returncode == 0
        self._compose = [*(["docker", "compose"] if has_plugin else ["docker-compose"]), "-f", COMPOSE_FILE]
        # Docker chooses the page's port: one that was picked here could be taken by the time that it binds.
        settings = {"COMPOSE_PROJECT_NAME": project, "BASE_IMAGE": base_image, "PAGE_PORT": ""}
        self._environment = os.environ | settings | {"COMPOSE_HTTP_TIMEOUT": "600"}
        self.network = f"{project}_default"

    def compose(self, *arguments):
        return output_of([*self._compose, *arguments], env=self._environment)

    def treevote(self, *arguments):
        return self.compose("exec", "-T", "coordinator", "treevote", *map(str, arguments))

    def run(self, n_nodes):
        options = ("--k", 10, "--truth", "/usr/share/treevote/truth.csv", "--timeout", DEADLINE_S, "--json")
        return json.loads(self.treevote("run", "--wait-for", n_nodes, *options))

    def containers(self, *services):
        return self.compose("ps", "--quiet", *services).split()

    def a_node(self):
        """A container, and its node's name."""
        return self.containers(NAMES[1])[0], NAMES[1]


def voters(result):
    return sorted(node["name"] for node in result["nodes"])


def left_out(result):
    return [node["name"] for node in result["excluded"]]


def verdict(result):
    return result["sizes"], result["truth"], {node["name"]: node["agreement"] for node in result["nodes"]}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    project = f"treevote-test-{os.getpid()}"
    own_base = None if "BASE_IMAGE" in os.environ else f"{project}-base"
    if own_base:
        import_base_image(own_base, tmp_path_factory.mktemp("base"))
    cluster = Cluster(project, own_base or os.environ["BASE_IMAGE"])
    try:
        cluster.compose("up", "--detach")
        yield cluster
    finally:
        cluster.compose("--profile", "more", "down", "--volumes")
        # Compose's own --rmi leaves the layers behind.
        for image in docker("images", "--format={{.Repository}}").split():
            if image.startswith((f"{project}-", f"{project}_")):
                docker("rmi", image)


@pytest.fixture(scope="module")
def first(cluster):
    return cluster.run(5)


def test_five_containers_with_five_views_agree_on_the_digits(first):
    assert (voters(first), first["excluded"], first["objects"]) == (NAMES, [], 1797)
    assert len({node["agreement"] for node in first["nodes"]}) == 5
    assert first["truth"]["nmi"] > 0.5


@pytest.mark.parametrize("name", NAMES)
def test_a_node_has_no_key_but_its_own_and_cannot_change_the_token(cluster, first, name):
    (container,) = cluster.containers(name)
    mounts = json.loads(docker("inspect", "--format={{json .Mounts}}", container))
    files = docker("exec", container, "find", *(mount["Destination"] for mount in mounts), "-printf", "%f\n").split()
    assert [file for file in files if file.endswith((".key", ".sqlite"))] == [f"node-{name}.key"]
    assert {file for file in files if file.endswith(".token")} == {"join.token", "coordinator.token"}
    with pytest.raises(AssertionError, match="Read-only file system"):
        docker("exec", container, "rm", "/run/treevote/join.token")


def test_the_page_is_on_the_hosts_loopback_and_needs_its_token(cluster, first):
    (published,) = docker("port", cluster.containers("coordinator")[0], "7480").split()
    assert published.startswith("127.0.0.1:")
    address, token = cluster.treevote("page").strip().split("#token=")
    assert address == "http://127.0.0.1:7480/"

    def get(**headers):
        with closing(HTTPConnection(published, timeout=DEADLINE_S)) as connection:
            connection.request("GET", "/", headers=headers)
            response = connection.getresponse()
            return response.status, "node-5" in response.read().decode()

    assert (get(), get(Authorization=f"Bearer {token}")) == ((401, False), (200, True))


def test_the_image_has_no_root_user_and_no_secret(cluster, first):
    image = docker("inspect", "--format={{.Image}}", cluster.containers("coordinator")[0]).strip()
    bare = ("run", "--rm", "--network=none")
    assert int(docker(*bare, "--entrypoint=id", image, "--user")) != 0
    secrets = ("-name", "*.key", "-o", "-name", "*.token", "-o", "-name", "*.sqlite")
    assert docker(*bare, "--user=root", "--entrypoint=find", image, "/usr/src", "/var/lib", "/run", *secrets) == ""


def test_a_killed_container_is_left_out_and_votes_again_once_started(cluster, first):
    container, name = cluster.a_node()
    docker("kill", container)
    without = cluster.run(4)
    docker("start", container)
    assert (left_out(without), len(voters(without))) == ([name], 4)
    assert verdict(cluster.run(5)) == verdict(first)


def test_a_disconnected_container_is_left_out_and_votes_again_once_reconnected(cluster, first):
    container, name = cluster.a_node()
    docker("network", "disconnect", cluster.network, container)
    without = cluster.run(4)
    docker("network", "connect", cluster.network, container)
    assert (left_out(without), len(voters(without))) == ([name], 4)
    assert verdict(cluster.run(5)) == verdict(first)


def test_every_container_turns_healthy(cluster, first):
    containers = cluster.containers()
    until(lambda: docker("inspect", "--format={{.State.Health.Status}}", *containers).split() == ["healthy"] * 6)


def test_down_and_up_keep_the_history_and_the_members(cluster, first):
    history, labels = cluster.treevote("runs", "--json"), cluster.treevote("runs", 1, "--out", "-")
    cluster.compose("down")
    cluster.compose("up", "--detach")
    assert (cluster.treevote("runs", "--json"), cluster.treevote("runs", 1, "--out", "-")) == (history, labels)
    again = cluster.run(5)
    assert (verdict(again), again["excluded"]) == (verdict(first), [])


def test_the_profile_adds_a_node_with_a_name_and_a_view_of_its_own(cluster, first):
    cluster.compose("--profile", "more", "up", "--detach", "node-6")
    result = cluster.run(6)
    assert (voters(result), result["excluded"]) == ([*NAMES, "node-6"], [])
    assert len({node["agreement"] for node in result["nodes"]}) == 6
