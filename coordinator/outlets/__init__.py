"""Where operators look: the live page, `/metrics` and MQTT. Each only listens to the coordinator's events."""
