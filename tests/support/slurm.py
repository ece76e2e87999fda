"""A real Slurm cluster inside the tests' namespaces. The test's own machine is its login host.

Its one compute host has another host name, machine id, pid namespace and /tmp. It sees the shared folder
through FUSE, so, as over NFS, files are shared but FIFOs, sockets and inotify are not.
"""

import getpass
import os
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from .offline import is_offline
from .programs import faketime, missing, need
from .waiting import until

COMPUTE_HOST = "compute1"
CPUS = 64

_ETC = Path("/etc/slurm")  # covered by a tmpfs, so Slurm's commands find this cluster with no variable set
_CONFIG = f"""
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser={getpass.getuser()}
SlurmdUser={getpass.getuser()}
AuthInfo=socket={_ETC}/munge.socket
StateSaveLocation={_ETC}/state
SlurmdSpoolDir={_ETC}/spool
SlurmctldPidFile={_ETC}/slurmctld.pid
SlurmdPidFile={_ETC}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
EnforcePartLimits=ALL
ReturnToService=2
MessageTimeout=3
SlurmdTimeout=0
NodeName={COMPUTE_HOST} NodeAddr=127.0.0.1 CPUs={CPUS}
PartitionName=main Nodes=ALL Default=YES MaxTime=2-0
PartitionName=urgent Nodes=ALL PriorityTier=2
PartitionName=closed Nodes=ALL State=DOWN
"""
_COMPUTE = f"""
hostname {COMPUTE_HOST}
[ ! -e /etc/machine-id ] || mount --bind {_ETC}/machine-id /etc/machine-id
for each in /tmp/*; do
    if mountpoint -q "$each"; then mkdir "{_ETC}$each"; mount --rbind "$each" "{_ETC}$each"; fi
done
mount --rbind {_ETC}/tmp /tmp
mount -t tmpfs none /dev/shm
mkdir -p "$0"
mount --bind {_ETC}/shared "$0"
"$1" -D -N {COMPUTE_HOST} &
wait
"""


def require():
    for program in ("munged", "slurmctld", "slurmd", "sbatch", "bindfs"):
        need(program)
    if os.getuid() or not os.access("/dev/fuse", os.W_OK):
        missing("the test cluster needs root and /dev/fuse")


class Slurm(ExitStack):
    """A cluster whose hosts share the folder `shared`. `slurm("squeue", "-h")` runs one of its commands.

    Its partitions are `main` (the default), `urgent` (pre-empts `main`) and `closed` (jobs stay queued).
    """

    def __init__(self, shared):
        super().__init__()
        self.shared, self._controller, self._skipped = Path(shared), None, 0

    def __enter__(self):
        assert is_offline()
        require()
        self("mount", "-t", "tmpfs", "-o", "mode=755", "none", _ETC)
        self.callback(self, "umount", "--lazy", _ETC)
        # Slurm resolves no address, not even 127.0.0.1, on a host that has only that one.
        self("ip", "address", "replace", "127.0.0.2/8", "dev", "lo")
        for name in ("state", "spool", "shared", "tmp"):
            (_ETC / name).mkdir()
        (_ETC / "tmp").chmod(0o1777)
        (_ETC / "slurm.conf").write_text(_CONFIG)
        (_ETC / "machine-id").write_text(f"{os.urandom(16).hex()}\n")
        (_ETC / "clock").write_text("+0")
        (_ETC / "munge.key").touch(0o600)
        (_ETC / "munge.key").write_bytes(os.urandom(128))
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        self._start("munged", "-F", *(f"--{option}={_ETC}/munge.{end}" for option, end in files.items()))
        uncached = "attr_timeout=0,entry_timeout=0,negative_timeout=0"
        self._start("bindfs", "-f", "--no-allow-other", "-o", uncached, self.shared, _ETC / "shared")
        until(lambda: (_ETC / "munge.socket").exists() and (_ETC / "shared").is_mount())
        self.start_controller()
        apart = ["--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]
        self._start("unshare", *apart, "sh", "-ec", _COMPUTE, self.shared, need("slurmd"))
        self._until(lambda: self("sinfo", "-h", "-p", "main", "-o", "%t") == "idle")
        return self

    def __call__(self, program, *arguments):
        done = subprocess.run([need(program), *arguments], capture_output=True, text=True, cwd="/")
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def jobs(self, states="all"):
        """Return the state of each job by its id, in the order of submission. Ended jobs are listed too."""
        return dict(map(str.split, self("squeue", "-h", "-t", states, "-S", "i", "-o", "%i %T").splitlines()))

    def live_jobs(self):
        return self.jobs("PENDING,CONFIGURING,RUNNING,SUSPENDED,COMPLETING")

    def queries(self):
        """Return how often `slurmctld` was asked about jobs, by its own count. `jobs` adds to it."""
        return sum(map(int, re.findall(r"REQUEST_JOB_(?:USER_)?INFO\w* .*?count:(\d+)", self("sdiag"))))

    def skip(self, seconds):
        """Put `slurmctld`'s clock forward. 100 s end a job that has `--time=1`, within about a second."""
        self._skipped += seconds
        (_ETC / "clock.new").write_text(f"+{self._skipped}")
        (_ETC / "clock.new").rename(_ETC / "clock")

    def preempt(self):
        """Run a job that needs the whole compute host, and so pre-empts every other. Return its id."""
        options = ["--parsable", "-p", "urgent", "-c", str(CPUS), "-o", "/dev/null"]
        return self("sbatch", *options, "--wrap", "true")

    def start_controller(self):
        clock = {
            "LD_PRELOAD": str(faketime()),
            "FAKETIME_TIMESTAMP_FILE": f"{_ETC}/clock",
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
        (_ETC / "slurmctld.log").write_text("")
        self._controller = self._start("slurmctld", "-D", env=os.environ | clock)
        self._until(lambda: "Running as primary controller" in (_ETC / "slurmctld.log").read_text())

    def stop_controller(self):
        """End `slurmctld`, which saves its state. Jobs go on."""
        self._controller.terminate()
        self._controller.wait()

    def log(self):
        return "\n".join(path.read_text() for path in _ETC.glob("*.log"))

    def _start(self, program, *arguments, **options):
        with open(_ETC / f"{program}.log", "a") as log:
            command = [need(program), *arguments]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def _until(self, condition):
        try:
            until(condition)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log()}") from None


@pytest.fixture
def slurm(offline, tmp_path):
    """A Slurm cluster whose compute host shares `tmp_path`, and nothing else under /tmp."""
    with Slurm(tmp_path) as cluster:
        yield cluster
        print(cluster.log())
