"""Looks at the cluster once, writing nothing, and finds every problem."""
