"""The session file: its schema, loader and validation. Tasks and protocols define their own options."""
