"""Sensor logs: growing tables of timed rows. Only `view`, `follow` and what they call load pyarrow."""
