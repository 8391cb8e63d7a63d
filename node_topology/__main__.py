"""`python -m node_topology` is the `node-topology` command."""

from .cli import main

main(prog_name="node-topology")
