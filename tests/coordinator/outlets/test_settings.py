import ssl
import subprocess
import sys

import pytest

from treevote.coordinator.outlets.settings import OutletSettings
from treevote.errors import InputError


@pytest.mark.parametrize(
    ("given", "address"),
    [("8080", "127.0.0.1:8080"), (":8080", "127.0.0.1:8080"), ("0.0.0.0", "0.0.0.0:7480"), ("[::1]:80", "[::1]:80")],
)
def test_a_port_alone_means_loopback(given, address):
    assert str(OutletSettings.parse(given).site.listen) == address


def test_a_brokers_url_gives_its_user_port_and_prefix(tmp_path):
    (tmp_path / "secret").write_bytes(b" pass word \r\n")
    broker = OutletSettings.parse(mqtt="mqtts://me%40home@hub/site/a/", mqtt_password_file=tmp_path / "secret").broker
    assert (str(broker.address), broker.topic, broker.user) == ("hub:8883", "site/a", "me@home")
    assert (broker.password(), broker.tls.check_hostname) == (" pass word ", True)


def test_ones_own_authority_need_not_list_its_keys_usage_on_any_python(tmp_path, monkeypatch):
    strict = ssl.create_default_context()
    strict.verify_flags |= ssl.VERIFY_X509_STRICT  # as from Python 3.13
    monkeypatch.setattr(ssl, "create_default_context", lambda cafile: strict)
    tls = OutletSettings.parse(mqtt="mqtts://hub", mqtt_ca_file=tmp_path / "ca.crt").broker.tls
    assert not tls.verify_flags & ssl.VERIFY_X509_STRICT
    assert (tls.verify_mode, tls.check_hostname) == (ssl.CERT_REQUIRED, True)


def test_an_empty_password_file_means_no_password(tmp_path):
    (tmp_path / "secret").write_text("\n")
    assert OutletSettings.parse(mqtt="mqtt://hub", mqtt_password_file=tmp_path / "secret").broker.password() is None


@pytest.mark.parametrize(
    ("options", "way_out"),
    [
        ({"http": "99999"}, "HOST:PORT"),
        ({"http_url": "https://hub/"}, "Add --http"),
        ({"http": "80", "http_url": "hub"}, "such as https://"),
        ({"mqtt": "hub:1883"}, "must be mqtt://"),
        ({"mqtt": "mqtt://me:hunter2@hub:port"}, "must be mqtt://"),
        ({"mqtt": "mqtt://a..b"}, "must be mqtt://"),
        ({"mqtt": "mqtt://me:hunter2@hub"}, "--mqtt-password-file"),
        ({"mqtt": "mqtt://hub/a/+"}, "only letters"),
        ({"mqtt": "mqtt://hub", "mqtt_password_file": "secret"}, "USER@HOST"),
        ({"mqtt": "mqtt://me@hub", "mqtt_password_file": "absent"}, "No such file"),
        ({"mqtt": "mqtt://hub", "mqtt_ca_file": "secret"}, "mqtts://"),
        ({"mqtt": "mqtts://hub", "mqtt_ca_file": "secret"}, "no certificate"),
    ],
)
def test_a_wrong_option_is_refused_with_the_way_out_and_without_the_password(options, way_out, tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    with pytest.raises(InputError, match=way_out) as refusal:
        OutletSettings.parse(**{key: tmp_path / value if "file" in key else value for key, value in options.items()})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.slow
def test_neither_a_node_nor_a_coordinator_without_outlets_loads_their_libraries():
    modules = "treevote.cli.app, treevote.node.api, treevote.node.sources.recorded, treevote.coordinator.state"
    check = f"import sys, {modules}; assert not {{'aiohttp', 'aiomqtt', 'prometheus_client'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
