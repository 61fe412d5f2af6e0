"""The flags that make several processes one run."""

import argparse


def add_host_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several hosts", "Under srun, these are found without flags.")
    group.add_argument("--coordinator", metavar="ADDRESS:PORT", help="where host 0 listens")
    group.add_argument("--hosts", type=int, metavar="N", help="1 keeps an srun's tasks apart")
    group.add_argument("--host", type=int, metavar="K", help="this process, from 0 to N - 1")
