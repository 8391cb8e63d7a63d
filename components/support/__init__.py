"""What the components share: their base class, Helm values, the connection, and reading the config."""
