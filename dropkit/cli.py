"""The `dropkit` command. It imports no large library until the arguments are read."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from dropkit import __version__
from dropkit.cohort import BatchOptions
from dropkit.core.errors import InputError, NotebookError
from dropkit.core.option_spec import OptionSpec
from dropkit.core.signals import install_interrupt_handlers
from dropkit.io.paths import ensure_writable_directory, require_path
from dropkit.reports.templates import NOTEBOOKS
from dropkit.workflow.job_options import get_all_specs
from dropkit.workflow.tasks import TASKS


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="dropkit", description="From a raw count matrix to cells you can trust.")
    parser.add_argument("-V", "--version", action="version", version=f"dropkit {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, help: str, handler: Any, output: str | None = ".") -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=help, description=help)
        command.set_defaults(handler=handler)
        if output:
            command.add_argument(
                "-o", "--output-dir", type=Path, default=Path(output), metavar="DIR", help=f"(default: {output})"
            )
        command.add_argument("-q", "--quietly", action="store_true", help="Print only errors.")
        return command

    for task in TASKS.values():
        command = add_command(task.name, task.help, _run_task_command)
        command.add_argument("input", type=Path, help="An .h5ad, 10x .h5, matrix directory or table.")
        command.add_argument("--no-report", action="store_true", help="Skip the HTML report.")
        _add_option_flags(command, task.get_specs())

    command = add_command("batch", "Run a cohort, one notebook for each sample.", _run_batch_command)
    command.add_argument(
        "sheet", type=Path, nargs="+", help="A table with sample and path columns, a directory, or matrices."
    )
    _add_option_flags(
        command,
        {name: spec for name, spec in (BatchOptions.get_specs() | get_all_specs()).items() if name != "name"},
    )

    command = add_command(
        "lab", "Open JupyterLab, on a matrix if one is given. Unknown flags go to JupyterLab.", _run_lab_command, None
    )
    command.add_argument("input", type=Path, nargs="?")
    command.add_argument("--template", choices=NOTEBOOKS, help="The notebook to start (default with an input: clean).")

    command = add_command("simulate", "Make data with known truth.", _run_simulate_command)
    command.add_argument(
        "design", nargs="?", default="demo", help="A droplet scenario, 'reads' or 'umi' (default: demo)."
    )
    command.add_argument("--seed", type=int, default=0)
    for size in ("cells", "empty", "genes"):
        command.add_argument(f"--n-{size}", type=int, help="(default: the design's)")

    command = add_command("demo", "Clean a simulated sample, and impute its cells.", _run_demo_command)
    command.add_argument("--no-report", action="store_true", help="Skip the HTML report.")
    return parser


def _add_option_flags(command: argparse.ArgumentParser, specs: Mapping[str, OptionSpec]) -> None:
    command.add_argument("--params", type=Path, metavar="FILE", help="Saved options. Flags take precedence.")
    for name, spec in specs.items():
        if spec.kind is dict:
            continue
        shown = " ".join(map(str, spec.default)) if spec.is_list else spec.default
        help_text = spec.help if shown in (None, "", False) else f"{spec.help} (default: {shown})"
        settings: dict[str, Any] = {"help": help_text.replace("%", "%%")}  # argparse treats help as a format string
        if spec.kind is bool:
            settings["action"] = argparse.BooleanOptionalAction
        else:
            # The values stay text here: the options check them, in the same words for every interface.
            settings |= {"nargs": "+" if spec.is_list else None, "metavar": "|".join(spec.choices) or None}
        flag = "--" + name.replace("_", "-")
        flags = [spec.short, flag] if spec.short else [flag]
        command.add_argument(*flags, default=argparse.SUPPRESS, **settings)


def _collect_options(arguments: argparse.Namespace) -> dict[str, Any]:
    saved = {}
    if arguments.params:
        from dropkit.workflow.parameter_files import read_parameter_file

        saved = read_parameter_file(arguments.params)
    return saved | {name: value for name, value in vars(arguments).items() if name in get_all_specs()}


def _run_task_command(arguments: argparse.Namespace) -> str:
    return _run_job(arguments, arguments.command, arguments.input, _collect_options(arguments))


def _run_job(arguments: argparse.Namespace, task: str, source: Path, options: dict[str, Any]) -> str:
    source, directory = require_path(source), ensure_writable_directory(arguments.output_dir)
    from dropkit.core.records import list_records
    from dropkit.workflow.job import Job

    job = Job(source, directory, task, **options)
    if arguments.no_report:
        files = job.save()
    else:
        from dropkit.reports.report import write_report

        files = job.save(write_report)
    notes = map(str, list_records(job.adata).get("input", {}).get("notes", []))
    return "\n".join([*notes, *map(repr, job.run()), "Wrote:", *(f"  {path}" for path in files)])


def _run_batch_command(arguments: argparse.Namespace) -> str:
    from dropkit.cohort.run import Cohort

    cohort = Cohort(
        arguments.sheet, arguments.output_dir, _collect_options(arguments), BatchOptions.from_values(vars(arguments))
    )
    cohort.run()
    if cohort.list_failures():
        raise SystemExit(cohort.format_status())
    return cohort.format_status()


def _run_lab_command(arguments: argparse.Namespace) -> str:
    from dropkit.reports.lab import launch_lab

    launch_lab(arguments.input, arguments.template, arguments.extra)
    return ""


def _run_simulate_command(arguments: argparse.Namespace) -> str:
    from dropkit import simulation, write

    sizes = {name: size for name in ("n_cells", "n_empty", "n_genes") if (size := getattr(arguments, name)) is not None}
    if arguments.seed < 0 or min(sizes.values(), default=0) < 0 or sizes.get("n_genes", 20) < 20:
        raise InputError("The seed and sizes cannot be negative, and --n-genes must be at least 20.")
    if arguments.design in ("reads", "umi") and "n_empty" in sizes:
        raise InputError(f"The design {arguments.design!r} has only cells. Leave out --n-empty.")
    if arguments.design == "reads":
        adata = simulation.read_counts(cells_per_type=sizes.pop("n_cells", 100) // 2, **sizes, seed=arguments.seed)
    elif arguments.design == "umi":
        adata = simulation.umi_cells(**sizes, seed=arguments.seed)
    else:
        adata = simulation.scenario(arguments.design, **sizes, seed=arguments.seed)
    path = arguments.output_dir / f"{arguments.design}.h5ad"
    write(adata, path)
    return f"Wrote {path}: {adata.n_obs:,} barcodes x {adata.n_vars:,} genes."


def _run_demo_command(arguments: argparse.Namespace) -> str:
    from dropkit import simulation, write

    path = arguments.output_dir / "dropkit_demo.h5ad"
    write(simulation.scenario("demo"), path)
    return _run_job(arguments, "clean", path, {"impute": True, "overwrite": True})


def run_program() -> NoReturn:
    """Run the command in a process of its own, where it may change interpreter settings that a library must not."""
    try:
        is_analysis = len(sys.argv) > 1 and sys.argv[1] in (*TASKS, "demo") and not {"-h", "--help"} & set(sys.argv)
        status = _run_analysis() if is_analysis else main()
    except KeyboardInterrupt:
        print("dropkit: Interrupted.", file=sys.stderr)
        status = 1
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C must not interrupt the cleanup
    sys.exit(status)


def _run_analysis() -> int:
    from dropkit.charts import render_worker

    gc.disable()  # collecting during the imports takes a fifth of their time, and large arrays form no cycles
    sys.setswitchinterval(2e-4)  # HDF5 acquires the GIL for every block that it writes
    with render_worker.start_render_worker():
        sys.modules["dask"] = None  # type: ignore[assignment]  # AnnData imports it if it can, and no file needs it
        status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Return 0 when done, 2 for unusable input and 1 for anything else."""
    parser, argv = build_parser(), sys.argv[1:] if argv is None else argv
    if "lab" in argv[:1]:
        from dropkit.reports.lab import join_flag_values

        argv = join_flag_values(argv)
    arguments, unknown_arguments = parser.parse_known_args(argv)
    if unknown_arguments and arguments.command != "lab":
        parser.error(f"unrecognized arguments: {' '.join(unknown_arguments)}")
    arguments.extra = unknown_arguments
    if arguments.quietly:
        os.environ["TQDM_DISABLE"] = "1"
    install_interrupt_handlers()
    try:
        output = arguments.handler(arguments)
    except InputError as error:
        print(f"dropkit: {error}", file=sys.stderr)
        return 2
    except (OSError, MemoryError, NotebookError, KeyboardInterrupt) as error:
        cause = {MemoryError: "Out of memory.", KeyboardInterrupt: "Interrupted."}.get(type(error), str(error))
        print(f"dropkit: {cause}", file=sys.stderr)
        return 1
    if output and not arguments.quietly:
        try:
            print(output, flush=True)
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
