"""`audd predict`"""

import argparse
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from data_pipelines.errors import UserError
from data_pipelines.faces.choice import check_people, face_choice, region_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="builtin, a run, an export, or a Hugging Face owner/name"
    )
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help="photos, videos and folders")
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="one table of all inputs")
    parser.add_argument(
        "--out-dir",
        type=Path,
        metavar="DIR",
        help="a table for each input; several jobs with one DIR share the work",
    )
    parser.add_argument(
        "--overlay", type=Path, metavar="DIR", help="also draw boxes, AU bars and timelines here"
    )
    parser.add_argument(
        "--face",
        help="code only the face on the left, on the right, or in a region X0,Y0,X1,Y1 in shares "
        "of the frame",
    )
    parser.add_argument(
        "--people",
        type=int,
        metavar="N",
        help="each input shows N people, who keep face_id 0 to N-1 through any absence",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    parser.add_argument(
        "--aligned",
        action="store_true",
        help="the inputs are face crops, for a model whose data was prepared with --aligned",
    )
    parser.add_argument(
        "--precision",
        help="int8 or float32; the default is int8 if the model has it, as builtin does. auto is "
        "the fastest, which may also be bfloat16",
    )


class _Terminated(KeyboardInterrupt):
    """A scheduler's SIGTERM, which ends the command as Ctrl-C does."""


def run(args: argparse.Namespace) -> int:
    if not (args.out or args.out_dir):
        raise UserError("give --out FILE.csv for one table, or --out-dir DIR for one per input")
    if args.out and (args.out.suffix.lower() != ".csv" or args.out.is_dir()):
        raise UserError(f"--out {args.out}: name a file that ends in .csv, or use --out-dir")
    if args.face is not None:
        region_of(args.face, "--face")
        args.face = face_choice(args.face)
    check_people(args.people)
    try:
        with _terminating():
            return _predict(args)
    except KeyboardInterrupt as stop:
        print("Stopped. Finished files are kept, and the same command goes on.", file=sys.stderr)
        return 128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT)


@contextmanager
def _terminating() -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _Terminated

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))
        yield


def _predict(args: argparse.Namespace) -> int:
    from audd_jax.inference.inputs import list_inputs
    from audd_jax.inference.tasks import plan, sole_writer
    from data_pipelines.atomic import writing
    from data_pipelines.importers.listing import some_of

    inputs, ignored = list_inputs(args.inputs)
    tasks = plan(inputs, args.out, args.out_dir, args.overlay)
    with sole_writer(args.out):
        for folder in filter(None, [args.overlay, args.out_dir]):
            with writing(folder):  # fails now, if it is going to
                folder.mkdir(parents=True, exist_ok=True)
        if ignored:
            print(f"Not photos or videos, so ignored: {some_of(ignored)}.", file=sys.stderr)

        from audd_jax.startup import tune_process
        from audd_jax.workdir.folders import find_model, runs_in_8_bits, warn_of

        model = find_model(args.model)
        tune_process(with_jax=not runs_in_8_bits(model, args.precision))

        from audd_jax.inference.coding import Coding
        from audd_jax.inference.predictor import load

        predictor = load(model, args.precision)
        warn_of(args.model, predictor.network.warning)
        options = {key: getattr(args, key) for key in ("aligned", "face", "people")}
        settings = {"model": args.model} | predictor.describe() | options
        coding = Coding(predictor, tasks, args.out, args.out_dir, settings, args.overwrite)
        failed = coding.run()
    if failed:
        print(f"Not coded in full: {some_of(failed)}.", file=sys.stderr)
    return int(bool(failed))
