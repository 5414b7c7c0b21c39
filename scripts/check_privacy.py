"""Shows, at the level of system calls, which connections each command tries to open.

Everything runs under `strace` in a new network namespace, from which nothing can get out, with an
empty home folder and none of the caller's environment: `CI=true` would hide some telemetry. Needs
Linux, `strace` and `unshare`. Give names of checks to run only those and what they need.
"""

import fcntl
import ipaddress
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec
from pathlib import Path
from threading import Thread

INSIDE = "--inside-namespace"
STRACE = [
    "strace",
    "--seccomp-bpf",
    "-f",
    "-qq",
    "-e",
    "trace=connect,bind,sendto,sendmsg,sendmmsg",
]
ADDRESS = re.compile(r'sa_family=AF_INET6?, sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"')
CALL = re.compile(r"\d+\s+(?:<\.\.\. )?(\w+)")
SIOCGIFFLAGS, SIOCSIFFLAGS, IFF_UP = 0x8913, 0x8914, 1
INTERFACE_REQUEST = struct.Struct("16sH22x")
HUB = "huggingface.co:443"
CACHES = (".cache/endocore/", ".cache/matplotlib/", ".cache/fontconfig/", ".cache/huggingface/")

TRAIN_DETECTOR = """
out: detector
data: {train: [phantom], val: [phantom], negatives: 20, val_frames: 50}
model: {backbone: test_resnet.r160_in1k, size: 64, strides: [8, 16, 32], channels: 16}
init: random
train: {steps: 4, batch_size: 4, device: cpu}
"""
MAKE_INPUTS = """
import deep2
deep2.make_phantom("phantom", {"train": 2, "val": 1, "test": 1}, seconds=6, fps=5, size=(80, 64))
"""


@dataclass(frozen=True)
class Check:
    """`reach` is the furthest that it may connect: "nowhere", "loopback" or "hub"."""

    command: str
    reach: str = "nowhere"
    needs: str = ""


CHECKS = {
    "starter": Check("deep2 detect VIDEO --threshold 0.5 --out starter"),
    "train": Check("deep2 train --config train.yaml"),
    "predict": Check("deep2 predict phantom --model MODEL --out boxes.csv", needs="train"),
    "eval": Check("deep2 eval phantom --model MODEL --out eval", needs="train"),
    "replay": Check("deep2 eval phantom --predictions boxes.csv --out replay", needs="predict"),
    "mine": Check("deep2 mine phantom --model MODEL --count 5 --out mined", needs="train"),
    "export": Check("deep2 export --model MODEL --out detector.onnx", needs="train"),
    "bench": Check("deep2 bench VIDEO --model MODEL", needs="train"),
    "live": Check("deep2 live VIDEO --model MODEL --threshold 0.5", needs="train"),
    "ray": Check(
        "deep2 predict phantom --model MODEL --out ray.csv --ray local", "loopback", "train"
    ),
    "backbone": Check("deep2 train --config train.yaml out=pretrained init=imagenet", "hub"),
    "ucmayo": Check("ucmayo demo --out colitis"),
    "score": Check("ucmayo score VIDEO --model SCORER --out scores", needs="ucmayo"),
}


class RefusingProxy(BaseHTTPRequestHandler):
    """Learns the names that a command asks for, which a failed `connect` would not show."""

    def do_CONNECT(self) -> None:
        self.server.asked.add(self.path)
        self.send_error(403)

    do_GET = do_POST = do_HEAD = do_CONNECT

    def log_message(self, *_: object) -> None:
        pass


def addresses(log: str) -> set[tuple[str, str, int]]:
    """The call, host and port of everything aimed at an internet address."""
    return {
        (CALL.match(line)[1], host, int(port))
        for line in log.splitlines()
        for port, host in ADDRESS.findall(line)
    }


def is_loopback(host: str) -> bool:
    return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback


class Audit:
    def __init__(self, work: Path) -> None:
        self.work, self.home = work, work / "home"
        self.home.mkdir()
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.environment = {"PATH": path, "HOME": str(self.home), "LANG": "C.UTF-8"}
        self.environment |= {"TMPDIR": str(work), "PYTHONDONTWRITEBYTECODE": "1"}
        self.passed: dict[str, bool] = {}

    def trace(self, command: list[str], **more: str) -> tuple[subprocess.CompletedProcess, set]:
        log = self.work / "strace.log"
        finished = subprocess.run(
            [*STRACE, "-o", log, *command],
            cwd=self.work,
            env=self.environment | more,
            capture_output=True,
            text=True,
        )
        return finished, addresses(log.read_text())

    def prepare(self) -> None:
        control = "import socket; socket.socket().connect_ex(('127.0.0.1', 9))"
        if ("connect", "127.0.0.1", 9) not in self.trace([sys.executable, "-c", control])[1]:
            sys.exit("strace missed a connection that was made on purpose, so it proves nothing.")
        (self.work / "train.yaml").write_text(TRAIN_DETECTOR)
        command = [sys.executable, "-c", MAKE_INPUTS]
        subprocess.run(command, cwd=self.work, env=self.environment, check=True)

    def _words(self, command: str) -> list[str]:
        places: dict[str, Callable[[], object]] = {
            "VIDEO": lambda: min(self.work.glob("phantom/**/*.mp4")),
            "MODEL": lambda: "detector/model",
            "SCORER": lambda: next(self.work.glob("colitis/**/model/mayo")).parent,
        }
        return [str(places[word]()) if word in places else word for word in command.split()]

    def _faults(self, check: Check) -> list[str]:
        with HTTPServer(("127.0.0.1", 0), RefusingProxy) as proxy:
            proxy.asked, port = set(), proxy.server_port
            Thread(target=proxy.serve_forever, daemon=True).start()
            url = f"http://127.0.0.1:{port}"
            proxies = {"https_proxy": url, "http_proxy": url} if check.reach == "hub" else {}
            finished, seen = self.trace(self._words(check.command), **proxies)
            proxy.shutdown()
        faults = [
            f"{call} {host}:{to}"
            for call, host, to in sorted(seen)
            if not (
                is_loopback(host) and (call == "bind" or check.reach == "loopback" or to == port)
            )
        ]
        if check.reach == "hub":  # the download is refused, so the command has to fail
            faults += [] if proxy.asked == {HUB} else [f"asked for {sorted(proxy.asked)}"]
        elif finished.returncode:
            faults.append(f"failed: {finished.stderr[-500:]}")
        for path in self.home.rglob("*"):
            if path.is_file() and not str(path.relative_to(self.home)).startswith(CACHES):
                faults.append(f"wrote ~/{path.relative_to(self.home)}")
                path.unlink()
        return faults

    def run(self, name: str) -> None:
        check = CHECKS[name]
        if name in self.passed:
            return
        if check.needs:
            self.run(check.needs)
        faults = self._faults(check)
        self.passed[name] = not faults
        verdict = f"FAILED: {'; '.join(faults)}" if faults else f"ok, reaches {check.reach}"
        print(f"{name:9} {check.command}\n{'':9} {verdict}", flush=True)


def _is_up(handle: socket.socket, interface: str) -> bool:
    answer = fcntl.ioctl(handle, SIOCGIFFLAGS, INTERFACE_REQUEST.pack(interface.encode(), 0))
    return bool(INTERFACE_REQUEST.unpack(answer)[1] & IFF_UP)


def main() -> None:
    names = [word for word in sys.argv[1:] if word != INSIDE]
    if not set(names) <= set(CHECKS):
        sys.exit(f"{__doc__}\nChecks: {', '.join(CHECKS)}")
    if INSIDE not in sys.argv:
        again = [sys.executable, __file__, INSIDE, *names]
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *again])
    with socket.socket() as handle:
        if any(_is_up(handle, name) for _, name in socket.if_nameindex()):
            sys.exit("This is not a new network namespace, so nothing was run.")
        fcntl.ioctl(handle, SIOCSIFFLAGS, INTERFACE_REQUEST.pack(b"lo", IFF_UP))
    with tempfile.TemporaryDirectory(prefix="pv") as work:
        audit = Audit(Path(work))
        audit.prepare()
        for name in names or [name for name in CHECKS if name != "ray" or find_spec("ray")]:
            audit.run(name)
    sys.exit(0 if all(audit.passed.values()) else 1)


if __name__ == "__main__":
    main()
