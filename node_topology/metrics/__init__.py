"""What Prometheus scrapes, the alerts, and the dashboard."""
