"""Simulation on one machine: splitting a table, sweeps and their history, the papers' experiments, and the audit."""
