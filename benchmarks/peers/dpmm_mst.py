"""Run dpmm's MST, as shipped, on a table of small integer codes.

dpmm_mst.py REAL.csv SCHEMA.toml OUT.csv EPSILON
"""

import sys
import tomllib
from pathlib import Path

import pandas as pd
from dpmm.pipelines import MSTPipeline
from dpmm_aim import DELTA


def main() -> None:
    source, schema_path, out, epsilon = sys.argv[1:]
    real, columns = pd.read_csv(source), tomllib.loads(Path(schema_path).read_text())["columns"]
    sizes = {name: len(c.get("values") or range(c["max"] + 1)) for name, c in columns.items()}
    pipeline = MSTPipeline(epsilon=float(epsilon), delta=DELTA, n_jobs=1, disable_processing=True)
    pipeline.fit(real, domain=sizes)
    pipeline.generate(n_records=len(real))[list(real.columns)].to_csv(out, index=False)


if __name__ == "__main__":
    main()
