"""Real requests through the real gateways to real vLLM."""
