"""The agent's memory, start and search, beside a deployment of torch and scikit-learn."""

import re
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import harness

import celltune
from celltune import Link, Profile
from celltune.cli.demo_broker import subscription
from support import BC95, BIN, N2, Mosquitto, emulate, receive, wait_until, write_config

ROUNDS = 7
MODEMS = 8
PASSES = 10

# The paper's Table 2, saved once so that the peer pays only for loading it.
SAVE_PEER = """
import sys, torch
from torch import nn
class DuelingDqn(nn.Module):
    def __init__(self):
        super().__init__()
        self.feature = nn.Sequential(nn.Linear(9, 256), nn.ReLU())
        self.advantage = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 5))
        self.value = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 1))
    def forward(self, state):
        hidden = self.feature(state)
        advantage = self.advantage(hidden)
        return self.value(hidden) + advantage - advantage.mean()
torch.jit.trace(DuelingDqn(), torch.zeros(1, 9)).save(sys.argv[1])
"""
RUN_PEER = """
import sys, torch
from sklearn.preprocessing import MinMaxScaler
state = MinMaxScaler().fit([[0] * 9, [2] * 9]).transform([[1] * 9])
print(int(torch.jit.load(sys.argv[1])(torch.tensor(state).float()).argmax()), flush=True)
sys.stdin.read()
"""

PROFILES = {
    "hourly": Profile(),
    "batched": Profile(interval_s=300, max_delay_s=21_600, reply=True),
    "listening": Profile(listen_after_s=120, interval_s=900, max_delay_s=3600),
    "polled": Profile(reachable_within_s=1800, objective="delay"),
    "paged": Profile(
        interval_s=600,
        max_delay_s=14_400,
        reachable_within_s=300,
        downlink_path="private_apn",
        objective="combined",
    ),
}
# The most candidates that a profile can have: 1,358 batch sizes, three ways to poll.
LARGEST = Profile(message_bytes=1, interval_s=1, max_delay_s=3600, reachable_within_s=50)


@contextmanager
def started(*command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    began_s = time.perf_counter()
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield process, lambda: time.perf_counter() - began_s
        finally:
            process.terminate()


def peak_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def peer(model):
    with started(sys.executable, "-c", RUN_PEER, model) as (process, elapsed_s):
        assert process.stdout.readline()
        return elapsed_s(), peak_mib(process)


def agent(folder):
    """Seconds until advice is written to a modem and until it is reported, and the peak."""
    with ExitStack() as stack:
        # Without this, Nagle's algorithm can hold the broker's forwarding back by 40 ms.
        broker = stack.enter_context(
            Mosquitto(folder, "allow_anonymous true\nset_tcp_nodelay true")
        )
        messages = stack.enter_context(subscription(broker.port, "celltune/#"))
        terminals = [
            stack.enter_context(emulate((N2, BC95)[n % 2], imei=f"{n:015}", grant_delay_s=0))
            for n in range(MODEMS)
        ]
        ports = {f"m{n}": terminal.path for n, terminal in enumerate(terminals)}
        config = write_config(folder, broker.url, ports, gateway='check_interval = "0.1s"')
        process, elapsed_s = stack.enter_context(
            started(BIN / "celltune", "run", "--config", config)
        )
        wait_until(lambda: any(terminal.modem.writes for terminal in terminals), every_s=0.001)
        start_s = elapsed_s()
        assert receive(messages, "state")["advised_tau_s"]
        report_s = elapsed_s()
        for _ in range(MODEMS * PASSES):
            assert receive(messages, "state")["psm_state"] == "granted"
        return start_s, report_s, peak_mib(process)


def command():
    with started(BIN / "celltune", "advise", "--module", "BC95-G") as (process, elapsed_s):
        assert b"AT+CPSMS" in process.stdout.read()
        return elapsed_s()


def advice_ms(profile):
    """The whole call: the model, the search, both outlooks, the reasons and the AT lines."""
    link = Link("BC95-G", "24202", 1, -108, 23)
    return 1000 * median(
        timeit.repeat(lambda: celltune.advise(link, profile), number=1, repeat=300)
    )


def measure():
    rounds = []
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / "dqn.pt"
        subprocess.run([sys.executable, "-W", "ignore", "-c", SAVE_PEER, model], check=True)
        for _ in range(1 + ROUNDS):  # the first warms the caches
            rounds.append((*peer(model), *agent(Path(tempfile.mkdtemp(dir=scratch))), command()))
    peer_s, peer_mib, agent_s, report_s, agent_mib, command_s = map(
        median, zip(*rounds[1:], strict=True)
    )
    by_profile = {name: advice_ms(profile) for name, profile in PROFILES.items()}
    return {
        "memory_ratio": agent_mib / peer_mib,
        "start_ratio": max(agent_s, command_s) / peer_s,
        "advice_ms": max(by_profile.values()),
        "agent_mib": agent_mib,
        "peer_mib": peer_mib,
        "agent_start_s": agent_s,
        "agent_first_report_s": report_s,
        "command_start_s": command_s,
        "peer_start_s": peer_s,
        "advice_ms_by_profile": by_profile,
        "advice_ms_largest_search": advice_ms(LARGEST),
    }


if __name__ == "__main__":
    harness.main(measure, __doc__)
