"""The output of `okstra worker-liveness`."""

from enum import StrEnum

from okstra.contracts.base import Model


class ProbeState(StrEnum):
    """The health of a worker, as a liveness probe judges it."""

    LIVE = "live"
    QUEUED = "queued"
    COMPLETED = "completed"
    FAILED = "failed"
    STALLED = "stalled"
    DID_NOT_LAUNCH = "did-not-launch"

    @property
    def is_healthy(self) -> bool:
        return self in (ProbeState.LIVE, ProbeState.QUEUED, ProbeState.COMPLETED)


class Probe(Model):
    """The result of probing one worker."""

    worker_id: str
    state: ProbeState
    reason: str | None
    team_state_path: str
    result_path: str | None


class LivenessReport(Model):
    """The results of probing a set of workers."""

    ok: bool
    timed_out: bool = False
    probes: list[Probe]
