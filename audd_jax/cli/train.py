"""`audd train`, which is also `python train.py`."""

import argparse
import shlex
from pathlib import Path

TAKES_OVERRIDES = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", required=True, help="a config file, or a shipped name such as small"
    )
    parser.add_argument(
        "--workdir", type=Path, help="default: in runs/, named for the config, data and method"
    )
    add_host_arguments(parser)
    parser.epilog = "Change any key with --config.KEY=VALUE, for example --config.method=source."


def add_host_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several hosts", "Under srun, these are found without flags.")
    group.add_argument("--coordinator", metavar="ADDRESS:PORT", help="where host 0 listens")
    group.add_argument("--hosts", type=int, metavar="N", help="1 keeps an srun's tasks apart")
    group.add_argument("--host", type=int, metavar="K", help="this process, from 0 to N - 1")


def run(args: argparse.Namespace) -> None:
    from audd_jax import hosts
    from audd_jax.settings.loading import load_config, override, run_name
    from audd_jax.startup import tune_process
    from audd_jax.training.run import train

    config = override(load_config(args.config), args.overrides)
    workdir = args.workdir or Path("runs", run_name(Path(args.config).stem, config))
    with hosts.joined(args.coordinator, args.hosts, args.host, stops_itself=True):
        tune_process()
        train(config, workdir)
    print(f"Evaluate with: audd eval --workdir={shlex.quote(str(workdir))}")
