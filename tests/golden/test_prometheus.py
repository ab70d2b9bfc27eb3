import re

from msgspec.structs import replace

from gputui.model.finding import Finding
from gputui.output.prometheus import exposition
from tests.golden.timeline import SECONDS, node_at


def test_a_node_with_a_stalled_job(golden):
    node = node_at(SECONDS)
    stalled = Finding("stalled", "warning", (2,), (6303,), node.time, "", "", node.host)
    text = exposition([replace(node, findings=(stalled,))]).decode()
    # Releases of the client library write large numbers differently.
    golden("prometheus", re.sub(r"\S+e\+\d+$", lambda found: str(float(found[0])), text, flags=re.MULTILINE))
