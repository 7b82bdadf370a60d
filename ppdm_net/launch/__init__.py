"""Starting a session's processes: on this machine, in Docker or over SSH. The launcher loads no numpy or polars."""
