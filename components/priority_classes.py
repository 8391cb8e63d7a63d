"""The PriorityClasses that the policy names, if it names any."""

import pulumi

from node_topology.policy import TopologyPolicy

from .base import Component


class PriorityClasses(Component):
    def __init__(self, name: str, policy: TopologyPolicy, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("PriorityClasses", name, opts)
        for fields in policy.priority_classes().values():
            class_name = fields.pop("name")
            self._object(class_name, "scheduling.k8s.io/v1:PriorityClass", class_name, fields)
        self.register_outputs({})
