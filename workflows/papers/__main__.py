"""Reproduces the simulations of Li and Zou and of Jiang, and tests streamcov's own defaults.

Prints the tables as Markdown, and writes them with the figures to a folder. The last line names any figure that
misses its published value. The nulls include real spectra if STREAMCOV_DATA names the folder of public files.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import defaults
import jiang
import li_zou
import nulls
from study import Study

SECTIONS = {"li-zou": li_zou.report, "jiang": jiang.report, "defaults": defaults.report, "nulls": nulls.report}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python workflows/papers", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=100, help="for each of the papers' tables; default: 100")
    parser.add_argument("--only", choices=SECTIONS, action="append")
    arguments, start = parser.parse_args(), time.perf_counter()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        study = Study(arguments.folder, arguments.runs, pool)
        for section in arguments.only or SECTIONS:
            SECTIONS[section](study)
    seconds = time.perf_counter() - start
    study.say(f"{len(study.failed)} of {study.checks} checks failed, in {seconds:.0f} s. {'; '.join(study.failed)}")
