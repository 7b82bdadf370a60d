"""The protocols, which answer a task's queries without pooling rows. docs/protocols.md specifies them."""
