"""What the conformance tests run on: the real programs, and the sandbox that starts them as pods would."""
