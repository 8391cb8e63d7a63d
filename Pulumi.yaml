# No keys are declared here: the program validates them, and takes `False` and `no`, which Pulumi would refuse.
name: node-topology
description: An AI inference platform, placed by one topology policy
runtime:
  name: python
  # Otherwise a uv.lock or poetry.lock in any parent folder would choose another.
  options: {toolchain: pip}
