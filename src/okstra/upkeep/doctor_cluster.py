"""Whether the `ray` backend could run here. The nodes themselves are not looked at."""

from okstra.backends.ray import access
from okstra.upkeep.doctor_checks import Check

_NODES_NEED = "each node needs okstra, the job's folder at the same path, the CLI and its login"


def check_ray() -> Check:
    """Whoever has not set RAY_ADDRESS may never want Ray, so its absence is then no fault."""
    address = access.named_cluster()
    if not access.is_installed():
        if address is None:
            return Check("ray", "ok", "not installed; only the ray backend needs it")
        detail = "RAY_ADDRESS is set, but Ray is not installed"
        return Check("ray", "warning", detail, access.HOW_TO_INSTALL)
    if address is None:
        return Check("ray", "ok", f"no RAY_ADDRESS, so a local cluster; on another, {_NODES_NEED}")
    if fault := access.fault_of(address):
        return Check("ray", "warning", fault, access.HOW_TO_REACH)
    state = "is auto, not tried" if address == "auto" else f"{address} answers"
    return Check("ray", "ok", f"RAY_ADDRESS {state}; {_NODES_NEED}")
