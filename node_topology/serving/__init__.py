"""What serves a model: its pods, vLLM's container, and whether it fits them."""
