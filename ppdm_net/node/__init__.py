"""Standing nodes: the service at each site, its policy and audit log, and the analyst's client."""
