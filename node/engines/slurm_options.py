"""The options that runbus gives sbatch, and those of a launch that would clash with them."""

import re
import shlex

from ...rules.engines import words
from ...rules.refusal import Refusal, quote

_RESERVED = {
    "job-name J": "runbus finds a job by its name",
    "wrap chdir D input i": "the job runs the launch's command, in its workspace",
    "output o error e open-mode": "the job's output goes to `runbus agent logs AGENT`",
    "export export-file get-user-env": "an agent has its login shell's variables, and those of --env",
    "array a": "each agent is one job",
    "requeue": "--restart resumes an agent in a new job",
    "clusters M uid": "runbus follows only this account's jobs, on the node's own cluster",
    "wait W test-only help h usage version V": "sbatch must submit the job and return",
}


def arguments(given: str, name: str, log: str, command: list[str]) -> list[str]:
    """Return sbatch's arguments. With `--wrap`, it refuses a stray word that it would take for a script."""
    announce = 'echo "runbus: Slurm job $SLURM_JOB_ID began on $SLURMD_NODENAME."'
    return [
        "--parsable",
        f"--job-name={name}",
        "--no-requeue",
        "--export=ALL",
        "--chdir=/",
        f"--output={log.replace('%', '%%')}",
        "--open-mode=append",
        f"--wrap={announce}; exec {shlex.join(command)}",
        *words(given),
    ]


def refuse_clashes(given: str) -> None:
    """Refuse an option that runbus sets. sbatch also takes the start of a long one, and joined short ones."""
    for word in words(given):
        long, short = re.match(r"--([^=]+)", word), re.match(r"-[HOQsv]*(\w)", word)
        reasons = (
            reason
            for names, reason in _RESERVED.items()
            for name in names.split()
            if (short and short[1] == name) or (long and len(name) > 1 and name.startswith(long[1]))
        )
        if reason := "each agent is one job" if word == ":" else next(reasons, None):
            cause = f"sbatch cannot be given {quote(word)}: {reason}."
            raise Refusal("invalid", cause, "Leave it out.", field="sbatch")
