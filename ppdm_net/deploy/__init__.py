"""Provisioning a deployment, and checking a site before a session."""
