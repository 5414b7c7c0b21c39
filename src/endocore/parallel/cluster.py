"""A Ray cluster that runs jobs. Ray is imported only when a user asks for one."""

import logging
import os
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, TypeVar
from unittest import mock

from endocore.errors import InputError
from endocore.parallel.lanes import usable_cores

ResultT = TypeVar("ResultT")

RETRIES = 3
_LOCAL_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: loopback only, on any system
    # Without a token, any user of this machine could run code through Ray's ports.
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}


def _run_pickled(job: bytes) -> Any:
    """Unpickling loads the model, which may fail with a message that the user should read."""
    from ray import cloudpickle

    return cloudpickle.loads(job)()


@dataclass(frozen=True)
class Cluster:
    """Each job gets one core, or one GPU. Ray runs it again if its worker dies."""

    resources: dict[str, float]

    def map(self, jobs: Iterable[Callable[[], ResultT]]) -> Iterator[ResultT]:
        import ray

        # max_calls=0 keeps a GPU worker, and its loaded model, from one job to the next.
        task = ray.remote(max_retries=RETRIES, max_calls=0, **self.resources)(_run_pickled)  # type: ignore[call-overload]
        pending = deque(task.remote(ray.cloudpickle.dumps(job)) for job in jobs)
        try:
            while pending:
                yield ray.get(pending.popleft())
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:
            raise InputError(
                f"Ray lost a job {RETRIES + 1} times ({type(error).__name__}). Check the workers' "
                "memory and run it again: finished videos are kept."
            ) from error
        finally:
            for unwanted in pending:
                ray.cancel(unwanted)


def _join(address: str) -> None:
    import ray

    if address != "local":
        ray.init(address, logging_level=logging.ERROR)
        return
    # Even with the dashboard and usage statistics off, Ray starts the dashboard's process, which
    # asks three cloud metadata addresses what kind of machine this is.
    no_dashboard = mock.patch("ray._private.node.Node.start_api_server")
    cores = usable_cores()
    with no_dashboard, mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):  # workers inherit it
        ray.init(
            "local",
            num_cpus=cores,
            include_dashboard=False,
            logging_level=logging.ERROR,
            _node_ip_address="127.0.0.1",
        )


@contextmanager
def open_cluster(address: str | None, runtime: str = "auto") -> Iterator[Cluster | None]:
    """`local` starts a cluster on this machine, and `None` yields none. `cuda` jobs take a GPU."""
    if address is None:
        yield None
        return
    if not find_spec("ray"):
        raise InputError("--ray needs Ray. Install the extra: pip install 'deep2-ucmayo[ray]'.")
    settings = _LOCAL_SETTINGS if address == "local" else {}
    with mock.patch.dict(os.environ, settings, RAY_USAGE_STATS_ENABLED="0"):
        import ray

        joined_before = ray.is_initialized()
        if not joined_before:
            try:
                _join(address)
            except Exception as error:  # Ray raises the bare class when it times out
                ray.shutdown()
                raise InputError(
                    f"--ray {address}: Ray did not start ({error}). Give a running head node's "
                    "HOST:PORT, `auto` on one of its nodes, or `local` where cores are free."
                ) from error
        try:
            gpus = int(runtime == "cuda")
            if gpus and address == "local" and "GPU" not in ray.cluster_resources():
                raise InputError("Runtime `cuda`: Ray sees no GPU. Use `auto` or `openvino`.")
            yield Cluster({"num_cpus": 1, "num_gpus": gpus})
        finally:
            if not joined_before:
                ray.shutdown()
