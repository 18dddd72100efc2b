"""One rank of a job on a lab host: nccl_job.py RANK SIZE DIRECTORY.

It runs the words on each line of standard input, and then prints a line. Calls are only launched, as on a GPU.
"""

import sys
import time
from ctypes import c_size_t
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "lab"))
from rank import FLOAT32, Rank

COUNT = 256


def run(rank, word):
    name, _, argument = word.partition(":")
    data, tail = (c_size_t(COUNT), FLOAT32), (rank.comm, rank.stream)
    if name == "root":
        rank.call("ncclBroadcast", rank.allocate(4 * COUNT), rank.allocate(4 * COUNT), *data, int(argument), *tail)
    elif name in ("Send", "Recv"):
        rank.call(f"nccl{name}", rank.allocate(4 * COUNT), *data, int(argument), *tail)
    elif name == "abort":
        rank.call("ncclCommAbort", rank.comm)
    elif name == "pause":
        time.sleep(float(argument))
    else:
        rank.step(word)


def main():
    rank = Rank(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
    for line in sys.stdin:
        for word in line.split():
            run(rank, word)
        print("done", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
