"""Nodes are drained and cut off under a steady load, and broken pods get the right words."""
