"""Each command, as a thin shell over one call of the API."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import tierce
from tierce._cli.display import budget_text
from tierce.errors import InputError

app = typer.Typer(
    help="Open confidential data under differential privacy.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, and so rows
)

Epsilon = Annotated[float | None, Option(help="The budget, as epsilon.", metavar="E")]
Delta = Annotated[float | None, Option(help="With --epsilon or --rho.", metavar="D")]
Rho = Annotated[float | None, Option(help="The budget, as the rho of zCDP.", metavar="R")]
Rows = Annotated[int | None, Option(help="Rows to write; by default a noisy count.", metavar="N")]
Out = Annotated[Path, Option("-o", "--out", help="A .csv, .tsv or .parquet file to write.")]
VaultFolder = Annotated[Path, Option(help="The vault's folder.", metavar="DIR")]
Name = Annotated[str, Argument(help="The table's name in the vault.")]
LabelAsJson = Annotated[bool, Option("--json", help="Print the privacy label.")]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("tierce"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    out: Annotated[Path, Option("-o", "--out", help="A folder to fill.")] = Path("tierce-demo"),
) -> None:
    """Make up a population, synthesize it, and compare the two."""
    from tierce._demo.tour import run_tour

    run_tour(out)


@app.command()
def synth(
    source: Annotated[str, Argument(help="A file, with --schema; or a table, with --vault.")],
    out: Out,
    schema: Annotated[Path | None, Option(help="The file's public facts, in TOML.")] = None,
    vault: Annotated[Path | None, Option(help="The vault to charge.", metavar="DIR")] = None,
    epsilon: Epsilon = None,
    delta: Delta = None,
    rho: Rho = None,
    rows: Rows = None,
    important: Annotated[
        list[str] | None,
        Option(help="A column that matters most, or A,B to measure together. May be repeated."),
    ] = None,
    method: Annotated[str, Option(help="The synthesizer.")] = "adaptive",
    save_model: Annotated[Path | None, Option(help="Keep the model, for `tierce sample`.")] = None,
    as_json: LabelAsJson = False,
) -> None:
    """Make a synthetic table, with its privacy label beside it."""
    if (schema is None) == (vault is None):
        raise InputError("Give either --schema, for a file, or --vault, for a table in a vault.")
    _check_outputs(out, save_model, keep=[Path(source), schema] if schema else [], vault=vault)
    request: dict[str, Any] = {
        "epsilon": epsilon,
        "delta": delta,
        "rho": rho,
        "rows": rows,
        "important": [names.split(",") for names in important or ()],
        "method": method,
        "progress": True,
    }
    if schema:
        release = tierce.synthesize(source, schema=schema, **request)
    else:
        assert vault
        release = tierce.Vault(vault).synthesize(source, **request)
    if save_model:
        release.model.save(save_model)
    _deliver(release, out, as_json)


@app.command()
def sample(
    model: Annotated[Path, Argument(help="A model saved by `tierce synth`.")],
    out: Out,
    rows: Rows = None,
    as_json: LabelAsJson = False,
) -> None:
    """Draw another table from a saved model, at no further cost."""
    _check_outputs(out, None, keep=[model], vault=None)
    _deliver(tierce.load_model(model).sample(rows), out, as_json)


@app.command()
def add(
    name: Name,
    file: Annotated[Path, Argument(help="A CSV or Parquet file.")],
    schema: Annotated[Path, Option(help="The file's public facts, in TOML.")],
    vault: VaultFolder,
    epsilon: Epsilon = None,
    delta: Delta = None,
    rho: Rho = None,
) -> None:
    """Put a table in a vault. The budget is the cap on all its releases together."""
    opened = tierce.Vault(vault)
    opened.add(name, file, schema=schema, epsilon=epsilon, delta=delta, rho=rho)
    print(budget_text(opened.budget(name)), file=sys.stderr)


@app.command()
def budget(
    name: Name,
    vault: VaultFolder,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show a table's cap, what is left of it, and every charge."""
    report = tierce.Vault(vault).budget(name)
    print(json.dumps(report, indent=2) if as_json else budget_text(report))


def _check_outputs(out: Path, model: Path | None, keep: list[Path], vault: Path | None) -> None:
    from tierce._api.output import check_output, label_path
    from tierce._synthesis.storage import check_destination

    check_output(out)
    if model:
        check_destination(model)
    taken = [path.resolve() for path in keep]
    for path in filter(None, [out, label_path(out), model]):
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice, and would be overwritten. Choose another.")
        if vault and path.resolve().parent == (vault / "tables").resolve():
            raise InputError(f"{path} is among the vault's own files. Write it elsewhere.")
        taken.append(path.resolve())


def _deliver(release: "tierce.Release", out: Path, as_json: bool) -> None:
    release.write(out)
    print(f"{release.summary()}\nWrote {out} and {out}.label.json.", file=sys.stderr)
    if as_json:
        print(json.dumps(release.label, indent=2))
