"""Ray's fake cloud, with no spot quota until a file says so."""

from pathlib import Path

from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class StingyProvider(FakeMultiNodeProvider):
    def create_node_with_resources_and_labels(self, *arguments):
        if not (Path.home() / "quota").exists():
            raise RuntimeError("An error occurred (MaxSpotInstanceCountExceeded) when calling RunInstances")
        return super().create_node_with_resources_and_labels(*arguments)
