"""Finding, following and reading the logs of processes."""
