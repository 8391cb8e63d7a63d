"""What an install needs besides its resources: preflight, its record, and waiting."""
