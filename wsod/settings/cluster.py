"""What each SLURM job asks for."""

from dataclasses import dataclass

from wsod.settings.checks import require


@dataclass(frozen=True)
class SlurmSettings:
    partition: str | None = None
    account: str | None = None
    time: int = 240
    """Minutes. A job that runs out is queued again, and continues."""
    gpus: int = 0
    cpus: int = 4
    memory: int | None = 2**33
    """Bytes; None leaves it to the cluster."""
    shards: int = 8
    """The size of each per-image stage's job array."""

    def __post_init__(self) -> None:
        require(self.time >= 3, "time", self.time, "at least 3 minutes")
        require(self.gpus in (0, 1), "gpus", self.gpus, "0 or 1, as a job uses one; more shards use more")
        require(self.cpus >= 1, "cpus", self.cpus, "at least 1")
        require(self.shards >= 1, "shards", self.shards, "at least 1")
        for name, value in {"partition": self.partition, "account": self.account}.items():
            require(value is None or (value.isprintable() and " " not in value), name, value, "one word")
