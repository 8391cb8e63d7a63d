"""One install on each synthetic cluster."""
