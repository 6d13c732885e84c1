"""A real one-node SLURM. It runs as the present user, on loopback, and touches no cgroups."""

import getpass
import os
import socket
import subprocess
import time
from contextlib import ExitStack

from tests.waiting import until

CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/ctld.pid
SlurmdPidFile={folder}/d.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=debug Nodes=ALL Default=YES State=UP
PartitionName=lean Nodes=ALL DefMemPerCPU=10 State=UP
"""


class Node:
    """Needs SLURM_CONF to name `folder`/slurm.conf."""

    def __init__(self, folder):
        self.folder, self.daemons = folder, {}
        host = socket.gethostname().split(".")[0]
        text = CONFIGURATION.format(host=host, ports=_free_ports(2), user=getpass.getuser(), folder=folder)
        (folder / "slurm.conf").write_text(text)
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "state").mkdir()
        (folder / "spool").mkdir()

    def start(self):
        assert os.geteuid() != 0, "the test node must not run as root; use `make test-cluster`"
        files = {"key-file": "munge.key", "socket": "munge.sock", "pid-file": "munge.pid", "seed-file": "munge.seed"}
        subprocess.run(["mungekey", f"--keyfile={self.folder}/munge.key"], check=True)
        self._spawn("munged", "-F", *(f"--{option}={self.folder / name}" for option, name in files.items()))
        until((self.folder / "munge.sock").exists, explain=self.logs)
        self.start_slurm()

    def start_slurm(self):
        """Start with no memory of earlier jobs, so that job numbers begin again."""
        self._spawn("slurmctld", "-D", "-c")
        self._spawn("slurmd", "-D", "-c")
        until(lambda: slurm("sinfo", "-h", "-p", "debug", "-o", "%T", check=False) == "idle", explain=self.logs)

    def stop_slurm(self):
        self._end("slurmd")
        self._end("slurmctld")

    def clear_queue(self):
        slurm("scancel", "--me")
        until(lambda: not slurm("squeue", "-h"), explain=self.logs)

    def stop(self):
        self.stop_slurm()
        self._end("munged")

    def logs(self):
        return "\n".join(path.read_text()[-3000:] for path in self.folder.glob("*.log"))

    def _spawn(self, name, *arguments):
        with open(self.folder / f"{name}.log", "a") as log:
            self.daemons[name] = subprocess.Popen([name, *arguments], stdout=log, stderr=log, cwd=self.folder)

    def _end(self, name):
        if daemon := self.daemons.pop(name, None):
            daemon.terminate()
            deadline = time.monotonic() + 20
            while daemon.poll() is None and time.monotonic() < deadline:
                time.sleep(0.05)
            daemon.kill()
            daemon.wait()


def slurm(*command, check=True):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stderr
    return done.stdout.strip()


def release(job):
    """Spare a requeued job the two minutes that SLURM makes it wait."""
    until(lambda: slurm("squeue", "-h", "-j", job, "-o", "%T") == "PENDING")
    time.sleep(1.1)  # slurmd refuses to start a job within the second in which it killed it
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now")


def _free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
