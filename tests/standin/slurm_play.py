"""Scripts that play Slurm's commands, for more jobs than the test cluster can run.

Each call is logged. An srun repeats the samples of its job once an interval, and starts no process while it does.
"""

import json
import os
import sys
import time

from gputui.model import codec

SQUEUE = """#!{python} -S
import json, re, sys
open("{folder}/calls", "a").write("squeue\\n")
jobs = json.load(open("{folder}/jobs.json"))
if jobs is None:
    sys.exit("slurm_load_jobs error: Socket timed out on send/recv operation")
fields = re.findall(r"([\\w-]+):0([^,]*)", next(word for word in sys.argv if word.startswith("--Format=")))
for job in jobs:
    print("".join(str(job.get(name, "N/A")) + mark for name, mark in fields))
"""
SCONTROL = """#!/bin/bash
echo scontrol >>{folder}/calls
echo "JobId=${{@: -1}} JobName=x"
echo "     Nodes=$(<{folder}/${{@: -1}}.nodes) CPU_IDs=0 Mem=1 GRES=gpu:{gpus}(IDX:0-$(({gpus} - 1)))"
"""
SRUN = """#!/bin/bash
[[ $1 = --version ]] && echo slurm 24.11.0 && exit
job=${{1#--jobid=}}
[[ $* =~ --interval=([0-9.]+) ]] && interval=${{BASH_REMATCH[1]}}
echo "srun $job" >>{folder}/calls
trap 'echo "left $job" >>{folder}/calls' EXIT
trap exit TERM
[[ -e {folder}/$job.jsonl ]] || {{ echo "srun: error: Access/permission denied" >&2; exit 1; }}
exec 9<> <(:)
while :; do
  mapfile -t lines <{folder}/$job.jsonl
  for line in "${{lines[@]}}"; do printf '%s\\n' "$line" || exit; read -t "$interval" -u 9; done
done
"""
REFUSALS = {"sacct": "Slurm accounting storage is disabled", "ssh": "Access denied by pam_slurm_adopt"}


class PlayedSlurm:
    def __init__(self, folder, gpus=1):
        """Each job has that many GPUs on each of its nodes."""
        self.folder, self.jobs, self._gpus = folder, {}, gpus
        folder.mkdir(exist_ok=True)
        scripts = {"squeue": SQUEUE, "scontrol": SCONTROL, "srun": SRUN}
        scripts |= {name: f"#!/bin/sh\necho {text} >&2; exit 1\n" for name, text in REFUSALS.items()}
        for name, script in scripts.items():
            (folder / name).write_text(script.format(python=sys.executable, folder=folder, gpus=gpus))
            (folder / name).chmod(0o755)
        (folder / "calls").touch()
        self.path = f"{folder}:{os.environ['PATH']}"
        self.publish()

    def set(self, job_id, state="RUNNING", samples=None, nodes="gpu01", number=None, **fields):
        """The fields are squeue's. Without samples, its nodes refuse every connection."""
        number, now = number or job_id.partition("_")[0], int(time.time())
        start = self.jobs.get(job_id, {}).get("StartTime", now - 600)
        self.jobs[job_id] = {
            "JobArrayID": job_id, "JobID": number, "Name": "train", "UserName": "ada", "UserID": os.getuid(),
            "State": state, "Reason": "None", "exit_code": "0:0", "SubmitTime": now - 900, "EndTime": now,
            "StartTime": "N/A" if state == "PENDING" else start, "TimeUsed": "10:00", "TimeLeft": "1:50:30",
            "TimeLimit": "2:00:00", "NodeList": "" if state == "PENDING" else nodes, "NumNodes": 1,
            "tres-per-node": f"gres/gpu:{self._gpus}", "OverSubscribe": "OK", "WorkDir": str(self.folder), **fields,
        }  # fmt: skip
        (self.folder / f"{number}.nodes").write_text(nodes)
        if samples:
            self.play(number, samples)

    def play(self, number, samples):
        self._replace(f"{number}.jsonl", b"".join(map(codec.encode, samples)))

    def publish(self, is_down=False):
        self._replace("jobs.json", json.dumps(None if is_down else list(self.jobs.values())).encode())

    def _replace(self, name, data):
        (self.folder / "next").write_bytes(data)
        (self.folder / "next").replace(self.folder / name)

    def calls(self, program):
        """For srun, the job of each."""
        lines = [line.split() for line in (self.folder / "calls").read_text().splitlines()]
        return [words[-1] for words in lines if words[0] == program]

    def most_connections(self):
        most = open_now = 0
        for line in (self.folder / "calls").read_text().splitlines():
            open_now += line.startswith("srun") - line.startswith("left")
            most = max(most, open_now)
        return most
