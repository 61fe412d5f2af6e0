"""`audd train` from a checkout. `python train.py --help` lists the flags."""

import sys

from audd_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
