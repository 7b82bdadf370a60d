"""Semi-honest attacks by the broker, the server and a party on a run's transcripts. docs/privacy.md explains each."""
