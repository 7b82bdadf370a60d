"""Transactions in the layouts `lists`, `long` and `matrix`, and the inference of a file's layout."""
