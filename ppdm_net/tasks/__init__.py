"""The learning tasks. A task issues queries and returns a model, and knows nothing of keys, sockets or protocols."""
