"""Secure multi-party computation primitives. They know no task.

All assume semi-honest roles, and a server that does not collude with a party.
"""
