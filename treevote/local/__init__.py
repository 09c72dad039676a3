"""A fleet of real processes on this machine, and the demo that uses one."""
