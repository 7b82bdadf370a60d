"""The workflow of a session, and the party, server and pooled processes that run it."""
