"""A session on Spark, through a master or through Spark Connect."""

import logging
import os
import re
import secrets
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa

from tierce._backends.remote.cells import Cell, widened
from tierce._backends.remote.statements import RemoteStatement
from tierce._backends.sessions import Remote, quiet_failure
from tierce._extras import optional
from tierce._relations.dialects.base import written
from tierce._relations.dialects.spark import SparkDialect
from tierce._relations.scalar import call
from tierce.errors import InputError, TierceError, _StorageInputError

# These override the cluster's settings. Skipping a bad file would give a partial answer.
_SETTINGS = {
    # The analyser takes a pass for each layer of a statement, and a model can have over 100.
    "spark.sql.analyzer.maxIterations": "10000",
    "spark.sql.ansi.enabled": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
    "spark.sql.constraintPropagation.enabled": "false",  # it takes minutes on long expressions
    # Left alone, the parser's cache grows with each long statement until it fills the driver.
    "spark.sql.parser.manageParserCaches": "true",
    "spark.sql.parser.parserDfaCacheFlushRatio": "40",
    # Nothing holds a table's files to the buckets that its catalog declares.
    "spark.sql.sources.bucketing.enabled": "false",
    "spark.sql.sources.v2.bucketing.enabled": "false",
    "spark.sql.groupByOrdinal": "true",
    "spark.sql.orderByOrdinal": "true",
}
_CONNECT_RETRIES = 4  # about five seconds' worth, where the default is ten minutes'
_CASELESS = "string in any case"
_remembered: dict[str, str] = {}


def public_url(url: str) -> str:
    """Of Spark Connect's parameters, any but these may be a credential. They stay in memory."""
    address, *parameters = url.split(";")
    if "@" in address:
        raise InputError("A Spark URL takes no password. For Spark Connect, add /;token=TOKEN.")
    public = ";".join([address, *filter(re.compile("use_ssl=|user_id=").match, parameters)])
    if public != url:
        _remembered[public] = url
    return public


@contextmanager
def spark_session(url: str) -> Iterator["SparkSession"]:
    optional("pyspark.sql", "spark")
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger", "py4j"):
        logging.getLogger(name).disabled = True  # they print errors, which could quote a row
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # we pass Arrow
    is_connect = url.startswith("sc://")
    try:
        spark = _connected(_remembered.get(url, url)) if is_connect else _started(url)
        for setting in _SETTINGS.items():
            spark.conf.set(*setting)
    except TierceError:
        raise
    except Exception as error:
        advice = (
            "Set SPARK_CONNECT_AUTHENTICATE_TOKEN if it needs a token"
            if is_connect
            else "Spark needs Java 17"
        )
        raise _StorageInputError(
            f"Cannot reach Spark at {url}: {type(error).__name__}. Check the URL. {advice}."
        ) from None
    try:
        yield SparkSession(spark)
    finally:
        if is_connect:
            with suppress(Exception):  # the answer is paid for, whatever becomes of the session
                spark.stop()


def _started(master: str) -> Any:
    """A session of our own, so that our settings and views are nobody else's."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    if SparkContext._active_spark_context is None:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        quiet: dict[str, Any] = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": False}
        SparkSession.builder.master(master).appName("tierce").config(map=quiet).getOrCreate()
    running = SparkSession.builder.getOrCreate()
    if running.sparkContext.master != master:
        raise InputError(
            f"This process already runs Spark on {running.sparkContext.master}, and can have one "
            f"master. Use another process for {master}, or Spark Connect."
        )
    return running.newSession()


def _connected(url: str) -> Any:
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession

    spark = SparkSession(url)
    spark.client.set_retry_policies([DefaultPolicy(max_retries=_CONNECT_RETRIES)])
    return spark


class SparkSession:
    def __init__(self, spark: Any) -> None:
        self._spark = spark

    def table(self, name: str) -> tuple[list[str], Remote]:
        """Its columns' names. A name with a / in it is the path of Parquet files."""
        try:
            rows = self._spark.read.parquet(name) if "/" in name else self._spark.table(name)
            fields = rows.schema.fields
            # Columns go by position, so that no name of the user's is ever SQL.
            view = _view(rows.toDF(*(f"f{at}" for at in range(len(fields)))))
        except Exception as error:
            cause = getattr(error, "getCondition", lambda: None)() or type(error).__name__
            raise _StorageInputError(
                f"Spark cannot read {name}: {cause}. With --table, give a table of its catalog, or "
                "the full path of Parquet files."
            ) from None
        kinds = [_kind(field.dataType) for field in fields]
        return [field.name for field in fields], Remote(self, view, kinds)

    @contextmanager
    def statement(self) -> Iterator["_Statement"]:
        yield _Statement(self._spark)


class _Statement(RemoteStatement):
    def __init__(self, spark: Any) -> None:
        self._spark, self.dialect = spark, SparkDialect()

    def cell(self, field: str, kind: str) -> Cell:
        text = written(f"CAST({field} AS STRING)", "text")
        match kind:
            case "byte" | "short" | "integer" | "long":
                return Cell("whole", text, self.dialect.number(field))
            case "double" | "decimal":
                return Cell("number", text, written(f"CAST({field} AS DOUBLE)", "number"))
            case "float":
                return Cell("number", text, widened(field, text, "DOUBLE"))
            case "boolean":
                return Cell("boolean", text, written(field, "boolean"))
            case "date":
                return Cell("date", text, self.dialect.number(f"unix_date({field})"))
            case "timestamp" | "timestamp_ntz":
                seconds = f"unix_seconds(CAST({field} AS TIMESTAMP))"
                return Cell("datetime", text, self.dialect.number(seconds))
        text = written(f"make_valid_utf8({text.sql})", "text")
        if kind == _CASELESS:
            return Cell("text", text, text, self.dialect.sql(call("lower", written("{0}", "text"))))
        return Cell("text", text, text)

    def public(self, table: pa.Table) -> str:
        with _quiet_failure():
            return f"SELECT * FROM {_view(self._spark.createDataFrame(table))}"

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        columns = self.columns(sql).columns
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def columns(self, sql: str) -> pa.Table:
        with _quiet_failure():
            return self._spark.sql(sql).toArrow()


def _kind(stored: Any) -> str:
    is_caseless = re.search("_(LCASE|CI)", getattr(stored, "collation", "").upper())
    return _CASELESS if is_caseless else str(stored.typeName())


def _quiet_failure() -> Any:
    """Failures come from Py4J, gRPC and sockets, with no narrower class in common."""
    return quiet_failure(Exception, cause="Spark did not finish the query")


def _view(rows: Any) -> str:
    rows.createTempView(name := f"tierce_{secrets.token_hex(8)}")
    return name
