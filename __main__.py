"""The Pulumi program. docs/configuration.md lists the keys of Pulumi.<stack>.yaml."""

from components import run

run()
