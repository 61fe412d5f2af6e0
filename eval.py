"""`audd eval` from a checkout. `python eval.py --help` lists the flags."""

import sys

from audd_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
