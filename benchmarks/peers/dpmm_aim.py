"""Run dpmm's AIM on one table. dpmm's pins need an environment of their own, so this is a script.

dpmm_aim.py REAL.csv SCHEMA.toml OUT.csv EPSILON shipped|shortened NUMERIC,COLUMNS
"""

import sys
import tomllib
from pathlib import Path

import pandas as pd
from dpmm.pipelines import AIMPipeline

DELTA = 1e-9


def limit_refits(pipeline: AIMPipeline, steps: int) -> None:
    """Shorten each round's refit, but not the last fit, which starts from nothing."""
    aim = pipeline.gen.generator
    rounds, shipped = aim._fit, aim.n_iters

    def shortened(*args, **kwargs):
        aim.n_iters = steps
        result = rounds(*args, **kwargs)
        aim.n_iters = shipped
        return result

    aim._fit = shortened


def coded(real: pd.DataFrame, columns: dict, epsilon: float, steps: int) -> pd.DataFrame:
    """A table of small integer codes goes in as it is, with a 3-way workload."""
    sizes = {
        name: len(column["values"]) if "values" in column else column["max"] + 1
        for name, column in columns.items()
    }
    pipeline = AIMPipeline(
        epsilon=epsilon,
        delta=DELTA,
        n_jobs=1,
        max_model_size=80,
        disable_processing=True,
        gen_kwargs={"degree": 3},
    )
    limit_refits(pipeline, steps)
    pipeline.fit(real.astype(int), domain=sizes)
    return pipeline.generate(n_records=len(real))


def raw(
    real: pd.DataFrame, schema: dict, epsilon: float, steps: int, numeric: list[str]
) -> pd.DataFrame:
    """Raw columns need dpmm's own binning, and a 2-way workload and small model to finish."""
    domain = {}
    for name, column in schema["columns"].items():
        if name in numeric:
            real[name] = pd.to_numeric(real[name], errors="coerce")
            domain[name] = {"lower": column["min"], "upper": column["max"]}
        else:
            values = column.get("values") or range(column["min"], column["max"] + 1)
            missing = schema["missing"][:1] if column.get("nullable") else []
            domain[name] = {"categories": [str(value) for value in values] + missing}
            real[name] = real[name].astype("category")
    pipeline = AIMPipeline(
        epsilon=0.9 * epsilon,
        proc_epsilon=0.1 * epsilon,
        delta=DELTA,
        n_jobs=1,
        max_model_size=3,
        gen_kwargs={"degree": 2},
    )
    limit_refits(pipeline, steps)
    pipeline.fit(real, domain=domain)
    return pipeline.generate(n_records=len(real))


def main() -> None:
    source, schema_path, out, epsilon, setting, numeric = sys.argv[1:]
    schema = tomllib.loads(Path(schema_path).read_text())
    real = pd.read_csv(source, dtype=str, keep_default_na=False)
    steps = {"shipped": 1000, "shortened": 100}[setting]
    if numeric:
        synthetic = raw(real, schema, float(epsilon), steps, numeric.split(","))
    else:
        synthetic = coded(real, schema["columns"], float(epsilon), steps)
    synthetic[list(real.columns)].to_csv(out, index=False)


if __name__ == "__main__":
    main()
