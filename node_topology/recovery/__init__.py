"""What a killed run left, adoption of an install, and the guard of the database."""
