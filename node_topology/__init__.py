"""Placement rules, settings and cluster tools. Nothing here imports Pulumi."""
