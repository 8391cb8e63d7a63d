"""Labels the nodes and installs monitoring on the platform's, with no platform."""

from monitoring import deploy

from node_topology.policy import TopologyPolicy

deploy(TopologyPolicy())
