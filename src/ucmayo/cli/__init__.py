"""The `ucmayo` command."""
