"""The messages by which Home Assistant finds the fleet's sensors.

They follow https://www.home-assistant.io/integrations/mqtt/#mqtt-discovery and the page of its MQTT sensor.
"""

from importlib.metadata import version

_STATE = (
    "{% if value_json.unfamiliar %}unfamiliar{% elif value_json.name %}{{ value_json.name }}"
    "{% else %}state {{ value_json.cluster }}{% endif %}"
)
_SENSORS: dict[str, dict[str, object]] = {
    "state": {"value_template": _STATE},
    "confidence": {
        "value_template": "{{ (100 * (value_json.confidence or 0)) | round(1) }}",
        "unit_of_measurement": "%",
        "state_class": "measurement",
    },
    "window": {"value_template": "{{ value_json.id }}", "device_class": "timestamp", "entity_category": "diagnostic"},
}


def discovery(prefix: str, state_topic: str, availability_topic: str) -> dict[str, dict[str, object]]:
    """Each message, by its topic. They are to be retained."""
    fleet = prefix.replace("/", "_")
    shared: dict[str, object] = {
        "state_topic": state_topic,
        "availability_topic": availability_topic,
        "device": {"identifiers": [fleet], "name": prefix, "model": "treevote", "sw_version": version("treevote")},
    }
    return {
        f"homeassistant/sensor/{fleet}_{key}/config": {"name": key.title(), "unique_id": f"{fleet}_{key}"}
        | shared
        | own
        for key, own in _SENSORS.items()
    }
