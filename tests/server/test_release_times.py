"""Nothing that a researcher sees depends on how long a job really ran."""

from unittest.mock import patch

import pyarrow as pa
import pytest

import tierce
from tierce._server import charges, oversight, work
from tierce._server.web.api import status_of
from tierce._vault.catalogue import Catalogue

from helpers.clocked_server import ANN, BOB, CY, STEWARD, ClockedServer
from helpers.live_server import COUNT, ROWS, SCHEMA
from helpers.small_tables import integer

pytestmark = pytest.mark.usefixtures("system_entropy")
STEPWISE = {"relative_margin": 0.005, "delta": 1e-9}
PATIENTS = {"name": {"type": "category"}, "hiv": {"type": "boolean"}, "age": integer(0, 99)}


@pytest.fixture
def make(tmp_path, monkeypatch):
    def make(name="vault", rows=ROWS, schema=SCHEMA, **settings):
        tierce.Vault(tmp_path / name).add("people", rows, schema=schema, epsilon=100, delta=1e-5)
        return ClockedServer(tmp_path / name, monkeypatch, **settings)

    return make


def patients(anns_rows=1):
    names = ["Ann"] * anns_rows + [f"p{n}" for n in range(300)]
    return pa.table({"name": names, "hiv": [True] * len(names), "age": [40] * len(names)})


def joined_with(count, value, who="Ann"):
    rows = ", ".join(f"({n})" for n in range(count))
    return f"""SELECT COUNT(*) FROM people, (VALUES {rows}) v(n)
        WHERE CASE WHEN name = '{who}' AND hiv THEN {value} > 0 END"""


def seen(server, user, jobs, sql, **options):
    """All that the user can read, but for the random ids."""
    budget = oversight.budget(server, user, "people")
    # Pages read only totals, or the charges of a few jobs.
    (balance,) = oversight.quota_balances(server, user.name)
    assert balance | {"charges": budget["charges"]} == budget | {"user": user.name}
    listed = {each["job_id"]: each["epsilon"] for each in budget["charges"]}
    assert {id: x["epsilon"] for id, x in charges.of_jobs(server, jobs).items()} == {
        job.id: listed[job.id] for job in jobs if job.id in listed
    }
    for charge in budget["charges"]:
        del charge["id"], charge["job_id"]
    statuses = [status_of(server.jobs.get(job.id)) | {"job": None} for job in jobs]
    return statuses, budget, server.dry_run(user, sql, **options)


def test_fast_slow_and_failed_jobs_look_alike_until_their_release(make):
    """The second job shows whether the first held its worker, or had stored its answer."""
    histories = []
    for took, fails in ((0.01, False), (8, False), (5, True)):
        server, history = make(f"{took}", delay=10), []
        start = server.now
        jobs = [server.ask(ANN, COUNT, **STEPWISE), server.ask(ANN, COUNT, epsilon=8.5)]
        for second in range(1, 12):
            if second - 1 < took <= second:
                with patch.object(
                    work, "answer", side_effect=MemoryError if fails else work.answer
                ):
                    server.run_next(taking=took - second + 1)
            server.now = start + second
            server.jobs.give_turns()
            history.append(seen(server, ANN, jobs, COUNT, **STEPWISE))
        histories.append(history)
        server.now = jobs[0].due - 0.01
        assert server.ask(ANN, COUNT, **STEPWISE).id == jobs[0].id
        server.now = jobs[0].due
        assert server.jobs.get(jobs[0].id).status == ("failed" if fails else "done")
    assert histories[0] == histories[1] == histories[2]
    assert histories[0][-1][1]["spent"]["epsilon"] == 9.5
    assert all(status["due"] for status in histories[0][-1][0])


def test_a_jobs_steps_are_one_charge_stamped_when_it_came_in(make):
    server = make()
    job = server.answered(ANN, COUNT, **STEPWISE)
    steps = server.vault.budget("people")["charges"]
    (charge,) = oversight.budget(server, ANN, "people")["charges"]
    assert len(steps) > 1
    assert charge["epsilon"] == pytest.approx(sum(step["epsilon"] for step in steps))
    assert (charge["time"], charge["job_id"]) == ("2033-05-18T03:33:20+00:00", job.id)
    assert charges.of_jobs(server, [job])[job.id]["epsilon"] == charge["epsilon"]
    assert charge["id"] == job.result["public"]["id"]


def test_the_release_time_follows_the_plan_and_neither_the_rows_nor_whom_it_names(make):
    waits = {}
    for rows in (0, 1, 5000):
        server = make(f"{rows}", patients(rows), {"unit": False, "columns": PATIENTS})
        for user, who, count in ((ANN, "Ann", 2), (BOB, "Bob", 2), (CY, "Ann", 200)):
            job = server.ask(user, joined_with(count, "length(upper(name || n))", who))
            waits.setdefault(count, set()).add(job.turn)
    (short,), (long,) = waits.values()
    assert long > 50 * short


@pytest.mark.parametrize(
    ("unit", "sql"),
    [
        (False, joined_with(1000, f"length(upper(name || n || '{'é' * 900}'))")),
        (False, joined_with(1000, "(name || n LIKE '%a_a_a_a_a_a_a_a_a_a_a%')::INT")),
        ({"column": "name", "max_rows": 500}, joined_with(1000, "age + n")),
        (
            {"column": "name"},
            "SELECT COUNT(*) FROM people a JOIN people b ON a.name = b.name AND a.age < b.age",
        ),
    ],
    ids=["long texts", "a search", "many rows", "pairs of rows"],
)
def test_a_plan_with_which_one_unit_could_cause_much_work_is_refused(unit, sql, make):
    columns = {name: facts for name, facts in PATIENTS.items() if not unit or name != "name"}
    sql = sql.replace("name = 'Ann'", "age = 40") if unit else sql
    server = make(rows=patients(), schema={"unit": unit, "columns": columns})
    for options in ({}, {"dry_run": True}):
        with pytest.raises(tierce.InputError, match="limit of work for one unit"):
            server.ask(ANN, sql, **options)
    assert not server.jobs.listed()


def test_a_plan_that_takes_much_memory_only_if_a_row_gets_through_is_refused(make):
    def counting(count):
        each = ", ".join(f"COUNT(DISTINCT age + {at}) AS c{at}" for at in range(count))
        total = " + ".join(f"c{at}" for at in range(count))
        return f"SELECT COUNT(*) FROM (SELECT {each} FROM people GROUP BY name) WHERE {total} > 0"

    columns = {name: facts for name, facts in PATIENTS.items() if name != "name"}
    unit = {"column": "name", "max_rows": 2}
    server = make(rows=patients(), schema={"unit": unit, "columns": columns})
    assert server.ask(ANN, counting(5), dry_run=True)
    padded = " AND ".join(f"age + {at} || '{'é' * 990}' > '0'" for at in range(5))
    for sql in (counting(15), f"SELECT COUNT(*) FROM people WHERE {padded}"):
        with pytest.raises(tierce.InputError, match="the memory that this takes"):
            server.ask(ANN, sql)
    assert not server.jobs.listed()


def test_a_query_cannot_book_hours_for_the_intervals_of_keys_that_are_not_public(make):
    schema = {"unit": False, "columns": PATIENTS | {"name": {"type": "category"}}}
    server = make(rows=patients(), schema=schema)
    sql = "SELECT name, SUM(age) / COUNT(*) FROM people GROUP BY name"
    assert server.ask(ANN, sql, delta=1e-9, dry_run=True)
    with pytest.raises(tierce.InputError, match="Lower the confidence"):
        server.ask(ANN, sql, delta=1e-9, confidence=0.9999)


def test_nor_for_those_of_public_keys(make):
    columns = PATIENTS | {"age": {"type": "integer", "min": 0, "max": 49_999}}
    server = make(rows=patients(), schema={"unit": False, "columns": columns})
    sql = "SELECT age, SUM(age) / COUNT(*) FROM people GROUP BY age"
    assert server.ask(ANN, sql, dry_run=True)
    with pytest.raises(tierce.InputError, match="Lower the confidence"):
        server.ask(ANN, sql, confidence=0.9999)


def test_a_job_never_waits_for_its_table_to_be_regrouped(make, monkeypatch):
    server, regrouped = make(), []
    monkeypatch.setattr(Catalogue, "regroup", regrouped.append)
    assert server.answered(ANN, COUNT).status == "done"
    assert not regrouped


def test_a_turn_counts_the_rounds_that_a_margin_may_take(make):
    server, median = make(), "SELECT MEDIAN(age) FROM people"
    once = server.ask(ANN, median)
    stepwise = server.ask(BOB, median, relative_margin=0.01)
    # From a hundredth of the ceiling, by 1.3 times a round. Each turn has 0.1 s to begin.
    assert stepwise.turn - 0.1 == pytest.approx(19 * (once.turn - 0.1))


def test_every_kind_of_job_has_the_bound(make):
    server = make(rows=patients(), schema={"unit": False, "columns": PATIENTS})
    table = joined_with(1000, f"length(upper(name || n || '{'é' * 900}'))")
    table = table.replace("COUNT(*)", "age, hiv, age > 50 AS old")
    for kind, request in (
        ("regression", {"formula": "age ~ hiv"}),
        ("t-test", {"column": "age", "by": "old"}),
        ("chi-square test", {"column": "hiv", "by": "old"}),
        ("fit", {"estimator": "PCA", "columns": ["age"]}),
    ):
        with pytest.raises(tierce.InputError, match="limit of work"):
            server.submit(ANN, kind, {"table": table, "epsilon": 1, **request})


@pytest.mark.parametrize("max_rows", [None, 20, 1_000_000])
def test_plain_queries_pass_whatever_a_units_rows(max_rows, make):
    unit = {"column": "name"} | ({"max_rows": max_rows} if max_rows else {})
    columns = {name: PATIENTS[name] for name in ("hiv", "age")}
    server = make(rows=patients(), schema={"unit": unit, "columns": columns})
    assert server.dry_run(ANN, "SELECT hiv, COUNT(*), AVG(age), MEDIAN(age) FROM people GROUP BY 1")
    request = {"table": "people", "formula": "hiv ~ age", "family": "logit", "epsilon": 1}
    assert server.submit(ANN, "regression", request).status == "waiting"


@pytest.mark.parametrize(("took", "released"), [(0.99, 1), (1.01, 2), (70, 128)])
def test_a_late_job_waits_twice_as_long_and_slows_its_user_for_a_day(took, released, make):
    server = make()
    job = server.ask(ANN, COUNT)
    wait = job.due - job.created
    server.run_next(taking=took * wait)
    server.now = job.created + released * wait - 0.01
    assert server.jobs.get(job.id).status == "waiting"
    server.now += 0.02
    assert server.jobs.get(job.id).status == "done"
    assert server.answered(ANN, COUNT, fresh=True).turn == min(released, 4) * job.turn
    assert server.answered(BOB, COUNT).turn == job.turn
    server.now += 86_400
    assert server.answered(ANN, COUNT, fresh=True).turn == job.turn


def test_a_job_that_runs_out_of_memory_slows_its_user_too(make):
    server = make()
    job = server.ask(ANN, COUNT)
    with patch.object(work, "answer", side_effect=MemoryError):
        server.run_next()
    server.now = job.due
    assert server.ask(ANN, COUNT).turn == 4 * job.turn


def test_an_answer_stands_while_fresh_ones_are_held(make):
    server = make(delay=10)
    first = server.answered(ANN, COUNT).result["public"]["id"]
    jobs = [server.ask(ANN, COUNT, fresh=True) for _ in range(2)]
    server.run_next()
    assert server.ask(ANN, COUNT).result["public"]["id"] == first
    server.now += jobs[0].turn
    server.run_next()
    assert server.ask(ANN, COUNT).result["public"]["id"] == first
    server.now = jobs[0].due
    second = server.jobs.get(jobs[0].id).result["public"]["id"]
    assert server.ask(ANN, COUNT).result["public"]["id"] == second != first


def test_a_researcher_cannot_stop_a_job_to_see_how_far_it_came(make):
    server = make()
    begun, queued = (server.ask(ANN, COUNT, fresh=True) for _ in range(2))
    with pytest.raises(tierce.InputError, match="only a steward"):
        server.cancel(ANN, begun.id)
    assert server.cancel(ANN, queued.id).problem["detail"].endswith("Nothing was charged.")
    assert server.cancel(STEWARD, begun.id).status == "cancelled"
