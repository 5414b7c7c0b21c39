"""The `deep2` command."""
