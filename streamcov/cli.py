"""The command line. It parses and calls; whatever is slow to import waits until a command runs."""

import atexit
import errno
import gc
import json
import os
import signal
import tempfile
import threading
from pathlib import Path
from typing import Any

import click

import streamcov
from streamcov.errors import InputError, public
from streamcov.models import MODELS
from streamcov.options import DECLARED, TABLES, UPDATING, declarations, flag_of

GRACE_SECONDS = 2
FORMATS = "Zarr, NetCDF, .npy, PLINK .bed or .pgen, VCF, BCF, VCF Zarr, AnnData, 10x, CSV, TSV or Parquet"
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of text.")


class _Refusal(click.ClickException):
    exit_code = 2


def _stop(number: int, _: Any) -> None:
    """Unwind, which removes the scratch. Finished parts are safe at any moment, so a long task is not waited for."""
    os.write(2, b"\nStopped. Run the same command to go on from the finished parts.\n")
    impatience = threading.Timer(GRACE_SECONDS, os._exit, [128 + number])
    impatience.daemon = True
    impatience.start()
    raise SystemExit(128 + number)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        earlier = {number: signal.signal(number, _stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _Refusal(error.command_line) from error
        except BrokenPipeError:  # click ends quietly on this one
            raise
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            cause = (
                f"The disk is full ({os.strerror(error.errno or 0)}). Make room for OUT and scratch" if full else error
            )
            raise click.ClickException(
                public(f"{cause}. Finished parts are kept: run the same command to go on.")
            ) from error
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="streamcov")
def main() -> None:
    """Banded covariances and exact correlation graphs for data too wide for memory."""
    # Collecting garbage among the libraries' objects, as they load and at exit, would take a third of a small run.
    gc.set_threshold(700_000)
    atexit.register(gc.freeze)


def _parameter(name: str) -> click.Option:
    option = DECLARED[name]
    is_switch, has_default = option.default is False, option.default not in (None, ())
    text = option.help + " Repeatable." * option.repeatable
    return click.Option(
        [flag_of(name)],
        is_flag=is_switch or None,  # False would make the value optional
        multiple=option.repeatable,
        metavar=option.metavar,
        help=f"{text} Default: {option.default}." if has_default and not is_switch else text,
    )


def _tell(summary: dict[str, Any], as_json: bool, quiet: bool) -> None:
    from streamcov.results.describe import describe_result

    if as_json:
        click.echo(json.dumps(summary, indent=2))
    elif not quiet:
        click.echo(describe_result(summary, with_notes=False))  # the notes were logged as they arose


def _add_job(name: str, estimators: tuple[str, ...], text: str) -> None:
    @main.command(name, help=f"{text}\n\nINPUT is {FORMATS}. Several files, or a pattern, are joined.")
    @click.argument("data", metavar="INPUT...", nargs=-1, required=True)
    @click.option("-o", "--out", metavar="OUT", help="The folder for the result. Required, but for --dry-run.")
    @as_json
    def command(data: tuple[str, ...], out: str | None, as_json: bool, **options: Any) -> None:
        if not out and not options["dry_run"]:
            raise InputError("Give -o OUT, the folder for the result.")
        from streamcov.pipeline.entry import compute
        from streamcov.results.describe import describe_plan
        from streamcov.sources.zarr_store import fused_pipeline

        with fused_pipeline():
            result = compute(data, out, estimators, options)
        if isinstance(result, dict):
            click.echo(json.dumps(result, indent=2) if as_json else describe_plan(result))
        else:
            _tell(result.summary, as_json, options["quiet"])

    command.params += map(_parameter, declarations(estimators))


_add_job("run", ("band", "graph"), "Compute the band and the graph, and write a report.")
_add_job("band", ("band",), "Compute the banded covariance whose bandwidth minimises SURE.")
_add_job("graph", ("graph",), "Find every pair of variables whose |r| reaches a threshold.")


@main.command(params=[_parameter(name) for name in (*UPDATING, *TABLES, "select")])
@click.argument("out")
@click.argument("data", metavar="[INPUT]...", nargs=-1)
@as_json
def update(out: str, data: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Take in the rows that were appended since the result in OUT was computed.

    INPUT is by default the recorded path or pattern. OUT/changes.parquet lists the edges gained and lost.
    --covariates, --coordinates and --select serve only to give a URL with secrets again.
    """
    options["select"] = options["select"] or None
    _tell(streamcov.update(out, data or None, **options).summary, as_json, options["quiet"])


@main.command()
@click.argument("out")
@as_json
def show(out: str, as_json: bool) -> None:
    """Describe the result in OUT."""
    result = streamcov.open_result(out)
    click.echo(json.dumps(result.summary, indent=2) if as_json else repr(result))


@main.command()
@click.argument("out")
def report(out: str) -> None:
    """Write OUT/report.html again."""
    click.echo(public(f"Wrote {streamcov.open_result(out).report()}."))


@main.command()
@click.argument("out")
@click.argument("file")
@click.option("--what", metavar="graph|band|rejected|correlation", help="Default: the graph, if OUT has one.")
@click.option("--select", metavar="SUBSET", multiple=True, help="Only these variables. Repeatable.")
@click.option("--overwrite", is_flag=True, help="Replace FILE.")
def export(out: str, file: str, **options: Any) -> None:
    """Write the result in OUT for another tool, by FILE's extension.

    \b
    .csv .tsv .parquet   pairs with their names or coordinates
    .ld                  edges as PLINK lists them
    .npz .mtx            a sparse matrix, for SciPy or as Matrix Market
    .nc                  per-variable maps and curves, as CF NetCDF
    --what rejected      the strongest pairs that reach the threshold and are no edges, with the reasons
    --what correlation   every r of a region, as a square .ld, .txt, .csv, .tsv or .npy,
                         with its variables in a .variants.tsv beside it
    """
    streamcov.open_result(out).export(file, **options)


@main.command(epilog=f"The models: {', '.join(MODELS)}.")
@click.argument("model")
@click.option("-n", type=int, required=True, help="The number of observations.")
@click.option("-p", type=int, required=True, help="The number of variables.")
@click.option("-o", "--out", metavar="STORE", required=True, help="The Zarr store to create.")
@click.option("--parameter", type=float, help="Alpha of li-zou-1, or rho of li-zou-2. Default: 0.5.")
@click.option("--seed", type=int, default=0, help="Default: 0.")
def simulate(**arguments: Any) -> None:
    """Write Gaussian data from one of the papers' models."""
    path = streamcov.simulate(**arguments)
    click.echo(f"Wrote n = {arguments['n']:,} observations of p = {arguments['p']:,} variables to {path}.")


@main.command()
@click.option("-o", "--out", metavar="OUT", help="Keep the result in this folder.")
def demo(out: str | None) -> None:
    """Simulate data with a known answer, run on them and show the result."""
    n, p = 1000, 20_000
    click.echo(
        f"Simulating {n:,} observations of {p:,} variables. Each has r = 0.2 with the four on either side, so the\n"
        "true bandwidth is 5. The first run also compiles the kernels.\n"
    )
    with tempfile.TemporaryDirectory(prefix="streamcov-") as folder:
        click.echo(repr(streamcov.run(streamcov.simulate("li-zou-3", n, p, Path(folder) / "demo.zarr"), out)))
