import gzip
import json
import signal
import subprocess

from tests.commands import GPUTUI, eventually, gputui, json_lines


def test_sigterm_loses_nothing_and_secrets_are_not_stored(node, tmp_path):
    with subprocess.Popen(
        [GPUTUI, "record", "-n", "0.1", "--dir", tmp_path / "r", "--shared"], env=node("oversized").env
    ) as child:
        (path,) = eventually(lambda: list(tmp_path.glob("r/*.gz")))
        json_lines("--demo", "--count", 10, "-n", 0.1)  # takes a second
        child.send_signal(signal.SIGTERM)
    data = gzip.decompress(path.read_bytes())
    assert child.returncode == 0 and data.count(b"\n") > 4 and b"hf_do_not" not in data
    assert path.stat().st_mode & 0o777 == 0o644
    assert json.loads(gputui("report", tmp_path / "r", "--json").stdout)["gpus"][0]["utilization_mean_percent"] == 35
