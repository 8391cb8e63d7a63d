"""Clients, the model cache, monitoring and backups, turned on and off on a platform that serves."""
