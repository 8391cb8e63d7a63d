"""The last release's install, upgraded in place on the real operators and the real Keycloak."""
