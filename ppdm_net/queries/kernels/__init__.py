"""The computations that answer queries on one table in memory."""
