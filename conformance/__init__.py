"""The platform, checked against the real operators and the real Keycloak. See docs/conformance.md."""
