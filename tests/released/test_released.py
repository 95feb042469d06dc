"""Each released version's files open whole. make.py made them, and they never change."""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import pyarrow.compute as pc
import pytest

import tierce
from tierce._jobs.wire import unpacked
from tierce._schema.schema import load_schema
from tierce._server import catalogue, oversight
from tierce._server.backup import restore
from tierce._server.collections import Collections
from tierce._server.service import Service
from tierce._server.state import audit, audit_chain
from tierce._vault.catalogue import Catalogue
from tierce.local import Aggregator, Client, Protocol

VERSIONS = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))
PETS = ["cat", "dog"]


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def expected(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))
    return json.loads(Path("expected.json").read_text()) | {"version": request.param.name}


def assert_holds(found, earlier):
    """A later version may add keys."""
    if isinstance(earlier, dict):
        for key, value in earlier.items():
            assert_holds(found[key], value)
    elif isinstance(earlier, list):
        for pair in zip(found, earlier, strict=True):
            assert_holds(*pair)
    elif isinstance(earlier, float):
        assert found == pytest.approx(earlier)
    else:
        assert (str(found) if isinstance(earlier, str) else found) == earlier


def test_no_version_has_gone():
    assert VERSIONS[0].name == "0.1.0"


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_vault_keeps_its_budget_answers_and_records(expected, is_restored):
    folder = Path("restored" if is_restored else "vault")
    is_first = expected["version"] == "0.1.0"
    if is_restored:  # a backup cannot take this copy of its vault for the live one
        spent = [("people", "0")]
        assert (
            restore(Path("backup.zip"), folder, Path("vault/ledger.sqlite"), spent).missing_tables
            == []
        )
    vault = tierce.Vault(folder)
    assert vault.tables() == ["people", "visits", "zones"]
    for each in expected["calls"]:
        is_doubtful = is_first and each["call"] != "chi_square"
        with pytest.warns(match="0.1.0 stored") if is_doubtful else nullcontext():
            again = getattr(vault, each["call"])(**each["options"])
        assert_holds(again.to_dict(), each["result"] | {"is_stored": True})
        assert vault.fetch(again.label.id).label == again.label
    assert vault.budget("visits")["remaining"] == expected["budget"]["remaining"]
    service, server = Service(folder), expected["server"]
    if not is_restored:  # `spent` sets the quotas to 0, and adds a charge
        assert_holds(vault.budget("visits"), expected["budget"])
        assert_holds(oversight.quotas(service), server["quotas"])
    assert_holds(service.users.listed(), server["users"])
    assert_holds(service.approvals.requests(), server["requests"])
    assert_holds(service.approvals.publications(), server["publications"])
    _, job = catalogue.published(service, server["publications"][0]["id"])
    assert_holds(unpacked(job.result).to_dict(), server["result"])
    assert b"".join(audit.exported(service.database.reading)).decode().startswith(server["log"])
    assert audit_chain.verify(audit.lines(service.database.reading)).is_intact
    found = Collections(service.database).aggregated("pets").estimate()
    assert_holds(found.to_dict(), server["collection"])

    joined = "SELECT COUNT(*) AS n FROM people JOIN visits USING (id) JOIN zones ON zone = 'north'"
    assert vault.query(joined, rho=20).rows[0]["n"] == pytest.approx(900, abs=10)
    with pytest.raises(tierce.BudgetError):
        vault.query(joined, rho=expected["budget"]["remaining"]["rho"] - 19)


@pytest.mark.usefixtures("expected")
def test_a_schema_and_a_label():
    label = json.loads(Path("synthetic.csv.label.json").read_text())
    published = label["treated_as_public"]["schema"]
    assert_holds(load_schema(published).as_json(), published)
    schema = load_schema("schema.toml", {"format": published["format"]}).as_json()
    # Format 1 wrote `nullable = false` where a schema did not say.
    columns = {name: {"nullable": False} | facts for name, facts in schema["columns"].items()}
    assert_holds(schema | {"columns": columns}, published)
    explained = tierce.explain("synthetic.csv.label.json").to_dict()
    assert explained["guarantee"] == label["guarantee"]


def test_a_regrouped_table_is_still_the_one_that_was_added(expected):
    if not Path("regrouped").exists():
        pytest.skip("This release regrouped no tables.")
    first, later = Catalogue(VERSIONS[0] / "vault" / "tables"), Catalogue(Path("regrouped"))
    with first.opened("visits") as added, later.opened("visits") as entry:
        assert entry.is_grouped and entry.added_as == 1
        assert (entry.version, entry.schema) == (added.version, added.schema)
        assert later.as_in_source("visits", entry).to_pydict() == added.file.read().to_pydict()


def test_a_book_opens_whole(expected):
    if not Path("book.json").exists():
        pytest.skip("This release had no books.")
    book = tierce.load_book("book.json")
    assert_holds(book.to_dict(), json.loads(Path("book.json").read_text()))
    assert book.tables[0].estimates[-1].tolist() == pytest.approx([200, 400, 600], abs=2)


def test_a_saved_model_keeps_its_weights_book_and_controls(expected):
    if not Path("model-survey.json").exists():
        pytest.skip("This release had no such model.")
    release = tierce.load_model("model-survey.json").sample()
    rows = release.to_pandas()
    assert (
        rows.w.sum() == pytest.approx(35_000, abs=2) and "reproduces the book" in release.summary()
    )
    assert rows.w[rows.rents].sum() / 35_000 == pytest.approx(16 / 34, abs=0.03)


def test_a_saved_model_keeps_its_structure(expected):
    if not Path("model-structure.json").exists():
        pytest.skip("This release had no such model.")
    rows = tierce.load_model("model-structure.json").sample(500).to_pandas()
    assert (rows.end - rows.start).dt.days.between(1, 4).mean() > 0.95
    assert (rows.fee % 50 == 0).all() and (rows.double == 2 * rows.fee).all()


@pytest.mark.parametrize("method", ["adaptive", "mst", "histogram", "parametric"])
def test_a_saved_model_draws_rows_like_those_it_drew(expected, method):
    release = tierce.load_model(f"model-{method}.json").sample(2000)
    earlier = expected["models"][method]
    assert_holds(release.label, earlier["label"])
    rows = release.to_arrow()
    ids = ["id"] * ("new_unit_ids" in release.label.treated_as_public["settings"])
    assert rows.column_names == [*ids, "age", "income", "town", "pet", "smoker", "born"]
    assert pc.min(rows.drop_null()["age"]).as_py() >= 16
    means = {name: pc.mean(rows[name]).as_py() for name in earlier["means"]}
    assert means == pytest.approx(earlier["means"], rel=0.1)


def test_linked_tables_are_fetched_and_drawn_again(expected):
    if not (earlier := expected.get("linked")):
        pytest.skip("This release had no linked tables.")
    id = earlier["label"]["id"]
    fetched, model = tierce.Vault("vault").fetch(id), tierce.load_model(f"vault/models/{id}.json")
    for release in (fetched, model.sample()):
        assert_holds(release.label, earlier["label"])
        assert {n: len(x) for n, x in release.items()} == pytest.approx(earlier["rows"], rel=0.05)
        both = release["visits"].to_pandas().merge(release["people"].to_pandas(), on="id")
        assert len(both) == len(release["visits"]) and (both.town_x == both.town_y).mean() > 0.8


def test_a_mobility_report_goes_on(expected):
    vault, earlier = tierce.Vault("vault"), expected["mobility"]
    again = vault.mobility("visits", out="mobility", end="2020-01-07", **earlier["options"])
    assert_holds(again.label, earlier["label"])
    assert_holds(vault.budget("visits"), expected["budget"])
    later = vault.mobility("visits", out="mobility", end="2020-01-08", **earlier["options"])
    rows = later.to_arrow().to_pylist()
    assert len(rows) == len(earlier["rows"]) * 3 // 2
    assert_holds(again.to_arrow().to_pylist(), earlier["rows"])


def test_a_running_count_goes_on(expected):
    count = tierce.RunningCount(
        "cases.count", published=None if expected["version"] == "0.1.0" else 3
    )
    assert_holds(count.label, expected["count"]["label"])
    assert_holds(count.totals(), expected["count"]["totals"])
    total = count.add(["p1"] * 50 + [f"q{n}" for n in range(100)])
    assert (total.step, total.value) == (4, pytest.approx(103, abs=5))


def test_a_client_remembers_and_reports_and_sums_agree(expected):
    earlier = expected["local"]
    protocol = Protocol.from_dict(earlier["terms"])
    assert Client("client.sqlite").report(protocol, "cat") == earlier["report"]
    for name in ("pets.txt", "pets.sums"):
        assert_holds(Aggregator.read(name).estimate(PETS).to_dict(), earlier["found"])


def keys_in(figures, path=()):
    if isinstance(figures, list):
        return set().union(*(keys_in(each, path) for each in figures))
    items = figures.items() if isinstance(figures, dict) else ()
    return {path}.union(*(keys_in(each, (*path, key)) for key, each in items))


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("*/report.json")), ids=lambda path: path.parent.name
)
def test_a_report_keeps_its_keys_until_its_format_rises(path, tmp_path):
    """Tierce never reads a report back, but a user's programs do."""
    earlier = json.loads(path.read_text())
    vault = shutil.copytree(path.parent / "vault", tmp_path / "vault")
    tables = {name: vault / "tables" / f"{name}.parquet" for name in earlier["tables"]}
    today = tierce.evaluate(list(tables), tables, vault=vault).to_dict()
    assert today["format"] > earlier["format"] or keys_in(earlier) <= keys_in(today)


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("*/validation.json")))
def test_a_validation_opens_whole(path):
    kept = json.loads(path.read_text())
    assert_holds(unpacked(kept).to_dict(), kept["public"])
