"""Thin wrappers around library primitives. Every secret comes from the operating system or is derived from a key."""
