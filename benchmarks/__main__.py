import argparse
import resource
from importlib import import_module

from benchmarks.measure import format_table
from scripts.pages import fill

SECTIONS = (
    "ambient",
    "doublets",
    "cleaning",
    "peers",
    "commands",
    "limits",
    "scaling",
    "interfaces",
    "threads",
    "calling",
    "imputation",
    "cohorts",
    "browser",
)

parser = argparse.ArgumentParser(description="Measure, and update docs/benchmarks.md. Run peers/install.sh first.")
parser.add_argument("parts", nargs="*", metavar="SECTION[.TABLE]", help=f"{', '.join(SECTIONS)} (default: all)")
ceiling = resource.getrlimit(resource.RLIMIT_AS)[1]
for part in parser.parse_args().parts or SECTIONS:
    section, _, only = part.partition(".")
    if ceiling == resource.RLIM_INFINITY:  # Chromium reserves terabytes of addresses; no other may exhaust the machine
        resource.setrlimit(resource.RLIMIT_AS, (ceiling if section == "browser" else 15_000_000 * 1024, ceiling))
    for table in import_module(f"benchmarks.{section}").TABLES:
        if only in ("", table.__name__):
            text = f"{table.__doc__}\n\n{format_table(list(table()))}"
            print(text, flush=True)
            fill("benchmarks.md", f"{section}.{table.__name__}", text)
