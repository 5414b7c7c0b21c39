"""`python -m deep2`, which is how `torchrun` starts the command."""

from deep2.cli.main import main

main()
