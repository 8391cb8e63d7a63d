"""LeaderWorkerSet, with which KServe runs a model on several nodes."""

from typing import Final

from .entry import NAME_LABEL, Chart, Entry, PodMatch, Presence

# As its Chart.yaml spells it: the provider pulls the chart a second time under that version.
CHART: Final = Chart("lws", "v0.8.0", "oci://registry.k8s.io/lws/charts", "lws", "lws-system", "lws")

CONTROLLER: Final = CHART.deployment(
    "lws",
    "lws-controller",
    {NAME_LABEL: "lws"},
    "200m",
    "512Mi",
    lacks=("spread", "priority_class"),
)

ENTRY: Final = Entry(
    key="lws",
    title="LeaderWorkerSet",
    charts=(CHART,),
    images=(f"registry.k8s.io/lws/lws:{CHART.version}",),
    workloads=(CONTROLLER,),
    matches=(PodMatch("lws", NAME_LABEL, ("lws",)),),
    presence=Presence(
        "leaderworkersets.leaderworkerset.x-k8s.io", CHART, ((NAME_LABEL, "lws"),), helm_owns_crd=False
    ),
    needed=lambda settings: any(model.multi_node for model in settings.models),
)
