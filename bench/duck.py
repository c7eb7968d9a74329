"""DuckDB's side. `load DATABASE FILE` makes the two tables; `query DATABASE SQL` prints rows as JSON Lines."""

import json
import sys

import duckdb

# The types are given, so that no time goes into guessing them.
LOAD = """
CREATE TABLE t_ods_event AS
SELECT id, type, observedTime, body, TRY_CAST(body AS DOUBLE) AS value, source.time AS eventTime,
    source.principals[1] AS principal, array_to_string(source.principals, '|') AS sourcePrincipals,
    unnest(source.location), attributes
FROM read_json(?, format = 'newline_delimited', columns = {
    id: 'VARCHAR', type: 'VARCHAR', observedTime: 'BIGINT', body: 'VARCHAR', attributes: 'JSON',
    source: 'STRUCT("time" BIGINT, principals VARCHAR[], location STRUCT(
        ipAddress VARCHAR, ipv6 BOOLEAN, isp VARCHAR, domain VARCHAR, elevation DOUBLE, latitude DOUBLE,
        longitude DOUBLE, timezone VARCHAR, zipcode VARCHAR, city VARCHAR, region VARCHAR, country VARCHAR))'
})
"""

AGGREGATE = """
CREATE TABLE t_dws_event_with_aggregated_of_10m AS
SELECT eventTime // 600000 * 600000 AS windowStart, principal AS principals, type, count(*) AS "count",
    avg(value) AS "avg", max(value) AS "max", min(value) AS "min", var_pop(value) AS variance, sum(value) AS "sum"
FROM t_ods_event GROUP BY ALL
"""


def main(action: str, database: str, argument: str) -> None:
    with duckdb.connect(database) as db:
        db.execute("SET enable_progress_bar = false")
        if action == "load":
            db.execute(LOAD, [argument])
            db.execute(AGGREGATE)
            db.execute("CHECKPOINT")
        else:
            names = [column[0] for column in db.execute(argument).description]
            for row in db.fetchall():
                print(json.dumps(dict(zip(names, row, strict=True))))


if __name__ == "__main__":
    main(*sys.argv[1:])
