"""The options that say how a daemon signs in to an MQTT broker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from treevote.cli.options import panel

broker_option = panel("MQTT broker")


@dataclass(frozen=True)
class BrokerFlags:
    mqtt_password_file: Annotated[Path | None, broker_option("PATH", "A file with the broker's password.")] = None
    mqtt_ca_file: Annotated[Path | None, broker_option("PATH", "Trust this authority's certificate for it.")] = None
