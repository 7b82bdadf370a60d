"""The MQTT transport, and the authenticated, encrypted, reliable and metered channel over it."""
