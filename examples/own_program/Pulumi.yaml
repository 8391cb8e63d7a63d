name: monitoring
description: A monitoring stack of your own, placed by the platform's policy
runtime:
  name: python
  options: {toolchain: pip}
