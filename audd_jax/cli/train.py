"""`audd train`, which is also `python train.py`."""

import argparse
import shlex
from pathlib import Path

from audd_jax.cli.host_flags import add_host_arguments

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


def run(args: argparse.Namespace) -> None:
    from audd_jax import hosts
    from audd_jax.settings.loading import load_config, override, run_name
    from audd_jax.training.run import train

    config = override(load_config(args.config), args.overrides)
    workdir = args.workdir or Path("runs", run_name(Path(args.config).stem, config))
    with hosts.joined(args.coordinator, args.hosts, args.host, stops_itself=True):
        train(config, workdir)
    print(f"Evaluate with: audd eval --workdir={shlex.quote(str(workdir))}")
