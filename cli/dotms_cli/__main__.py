"""Make `python -m dotms_cli` the `dotms` command."""

from dotms_cli.main import main

main()
