"""The PriorityClasses that the policy names, if it names any."""

import pulumi

from node_topology.names import NodeClass
from node_topology.policy import TopologyPolicy

from .support.base import Component


class PriorityClasses(Component):
    """With `topology.priority` enabled, every component that makes pods must depend on this one.

    priorities = PriorityClasses("priorities", policy)
    """

    names: dict[NodeClass, str]
    """The PriorityClass of each node class's pods."""

    def __init__(self, name: str, policy: TopologyPolicy, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("PriorityClasses", name, opts)
        self.names = {}
        for node_class, fields in policy.priority_classes().items():
            class_name = self.names[node_class] = fields.pop("name")
            self._object(class_name, "scheduling.k8s.io/v1:PriorityClass", class_name, fields)
        self.register_outputs({})
