import pytest

from treevote.errors import InputError
from treevote.wire.address import Address


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("10.0.0.2:81", "10.0.0.2:81"),
        (" tcp://10.0.0.2:81/ ", "10.0.0.2:81"),
        ("Pi-01.local", "pi-01.local:7"),
        ("localhost:0", "127.0.0.1:0"),
        (":81", "0.0.0.0:81"),
        ("*:81", "0.0.0.0:81"),
        ("81", "0.0.0.0:81"),
        ("[fd00::2]:81", "[fd00::2]:81"),
        ("[FE80::2%enP2s0]:81", "[fe80::2%enP2s0]:81"),
    ],
)
def test_an_address_is_read_as_people_write_it(text, expected):
    assert str(Address.parse(text, default_port=7)) == expected


@pytest.mark.parametrize("text", ["", "pi:port", "pi:70000", "a b:1", "fd00::2", "http://pi:80", "me@pi:1", "a;b:1"])
def test_what_is_no_address_is_refused(text):
    with pytest.raises(InputError, match="not an address"):
        Address.parse(text, default_port=7)
