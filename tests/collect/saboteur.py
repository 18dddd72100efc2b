"""Stands in for a host's Python: runs the real agent, and misbehaves once the controller asks for a given thing.

Run as `saboteur.py CUE FAULT ARGUMENTS...`, where CUE is text of the request. The agent gets it afterwards.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

MARKER = b"\x1enccl-inspector:"
PROBE_REPLY = MARKER + b'{"reply":"probe","value":'
SAID = {
    "not-json": MARKER + b"Segmentation fault\n",
    "not-an-object": MARKER + b"[1]\n",
    "truncated": PROBE_REPLY + b'{"type":"HostF',
    "too-deep": PROBE_REPLY + b"[" * 100_000 + b"\n",
}
REPEATED = {
    "endless-line": b"x" * 65536,
    "endless-noise": b"y\n" * 32768,
    "endless-replies": (MARKER + b'{"reply":"ping","value":null}\n') * 1000,
    "endless-log": MARKER + json.dumps({"rank": 2, "log": ["NCCL INFO " * 10] * 500}).encode() + b"\n",
}


def spoiled(line):
    message = json.loads(line.partition(MARKER)[2])
    if "value" in message and message.get("reply") not in ("ping", "tell_ranks"):
        message["value"] = [[7]]
    return MARKER + json.dumps(message).encode() + b"\n"


def main():
    cue, fault, *arguments = sys.argv[1:]
    agent = subprocess.Popen([sys.executable, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    begun, output = threading.Event(), threading.Lock()

    def say(data):
        with output:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()

    def pass_answers():
        for line in agent.stdout:
            if not (begun.is_set() and fault in REPEATED):
                say(spoiled(line) if begun.is_set() and fault == "wrong-type" else line)
        os._exit(0)

    def babble():
        while True:
            say(REPEATED[fault])

    def begin():
        begun.set()
        if fault == "die":
            os.killpg(0, signal.SIGKILL)
        elif fault == "wait":  # for the test, which cuts the network
            Path("reached").touch()
            while Path("reached").exists():
                time.sleep(0.01)
        elif fault in SAID:
            say(SAID[fault])
        elif fault in REPEATED:
            threading.Thread(target=babble, daemon=True).start()

    threading.Thread(target=pass_answers, daemon=True).start()
    for line in sys.stdin.buffer:
        if cue.encode() in line and not begun.is_set():
            time.sleep(0.3)  # for the agent's greeting
            begin()
        agent.stdin.write(line)
        agent.stdin.flush()
        if line[:-1].isdigit():  # the bundle, which does not end in a newline
            agent.stdin.write(sys.stdin.buffer.read(int(line)))
            agent.stdin.flush()
    agent.stdin.close()
    agent.wait()
    os._exit(0)


if __name__ == "__main__":
    main()
