"""Where pods run, and why any is off its nodes."""
