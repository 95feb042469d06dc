"""Every benchmark behind the manual's figures, one after another. It takes some hours."""

import argparse
import subprocess
import sys
import venv
from pathlib import Path

# Their pins conflict, so each gets an environment of its own.
PEERS = {
    "dpmm": ["dpmm==0.1.9"],
    "opendp": ["opendp[polars]==0.16.0", "pipeline-dp", "duckdb", "pandas"],
    "diffprivlib": ["diffprivlib==0.6.6", "scikit-learn<1.7"],
    "pyfixest": ["pyfixest==0.60.0", "pyarrow"],
    "inf-tda": ["inf-tda", "opendp==0.12.1", "pyarrow"],
    "lifelines": ["lifelines", "pyarrow"],
    "pure-ldp": ["pure-ldp==1.2.0", "numpy<2.3", "scikit-learn", "statsmodels"],
    "tumult": ["tmlt.analytics==0.21.*"],
}
# A script, its arguments, and its peer.
RUNS = [
    ("synthesis", "FOLDER", "dpmm"),
    ("synthesis_speed", "FOLDER", None),
    ("families", "FOLDER", "dpmm"),
    ("linked", "FOLDER --growth", None),
    ("intervals", "", None),
    ("report", "FOLDER", None),
    ("surveys", "FOLDER", None),
    ("scale", "FOLDER", "dpmm"),
    ("query_accuracy", "FOLDER", "opendp"),
    ("query_coverage", "FOLDER", None),
    ("query_speed", "FOLDER", "opendp"),
    ("intake_speed", "FOLDER", None),
    ("growth", "", None),
    ("server_growth", "", None),
    ("engines", "FOLDER --spark local[2]", "tumult"),
    ("regression_accuracy", "FOLDER", "diffprivlib"),
    ("regression_coverage", "", None),
    ("model_coverage", "FOLDER", None),
    ("model_coverage", "FOLDER --hardest", None),
    ("effect_coverage", "FOLDER", None),
    ("regression_speed", "", None),
    ("survival_coverage", "FOLDER", None),
    ("survival_speed", "FOLDER", "lifelines"),
    ("panels", "FOLDER", "pyfixest"),
    ("design_errors", "FOLDER", None),
    ("family_coverage", "FOLDER", None),
    ("family_speed", "", None),
    ("describing", "FOLDER", None),
    ("server_load", "", None),
    ("server_timing", "", None),
    ("server_isolation", "", None),
    ("forecasts", "FOLDER", None),
    ("verdicts", "FOLDER", None),
    ("books", "FOLDER", None),
    ("topdown", "FOLDER --runs 10 --wide", "inf-tda"),
    ("official", "FOLDER", None),
    ("local", "", "pure-ldp"),
    ("attacks", "FOLDER", None),
    ("noise", "", None),
    ("install", "", None),
]
WITH_EARLIER = (
    "synthesis_speed",
    "scale",
    "query_speed",
    "intake_speed",
    "growth",
    "regression_speed",
)


def python_of(peer: str, folder: Path) -> Path:
    python, done = folder / peer / "bin" / "python", folder / peer / "installed"
    if not done.exists():
        venv.create(folder / peer, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PEERS[peer]], check=True)
        done.touch()
    return python.absolute()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds data/, schemas/ and yardstick/")
    parser.add_argument("--peers", type=Path, metavar="DIR", help="install and run the peers there")
    parser.add_argument("--postgres", metavar="URL", help="a database that may be written to")
    parser.add_argument("--earlier", type=Path, metavar="SRC", help="an earlier version's src")
    parser.add_argument("--only", nargs="+", choices=[name for name, _, _ in RUNS], metavar="NAME")
    given, failed = parser.parse_args(), []
    for name, words, peer in RUNS:
        if given.only and name not in given.only:
            continue
        arguments = [given.folder if word == "FOLDER" else word for word in words.split()]
        if peer and given.peers:
            arguments += ["--peer", python_of(peer, given.peers)]
        if name == "engines" and given.postgres:
            arguments += ["--postgres", given.postgres]
        if name in WITH_EARLIER and given.earlier:
            arguments += ["--earlier", given.earlier.absolute()]
        print(f"\n# {name}", flush=True)
        script = Path(__file__).with_name(f"{name}.py")
        failed += [name] * bool(subprocess.run([sys.executable, script, *arguments]).returncode)
    sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
