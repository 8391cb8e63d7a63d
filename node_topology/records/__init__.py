"""What is stored in the cluster. Each format is read and written in one place."""
