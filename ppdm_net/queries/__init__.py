"""The queries that a task may issue, the oracle interface that answers them, and the in-memory kernels."""
