"""PostgreSQL, on a server that these tests start on loopback. $GPREP_POSTGRES_BIN has its programs."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import gprep
from gprep import DataError, GprepError, GprepWarning, UsageError
from gprep.readers.databases.database import Database
from tests.support.cli import invoke
from tests.support.databases import SHOP, TIMES, check_shop
from tests.support.files import lists, pairs

pytestmark = pytest.mark.filterwarnings("ignore:.*lacks 1 of its times")
PROGRAMS = Path(os.environ["GPREP_POSTGRES_BIN"])
PASSWORD = "hunter2@:!"
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def address():
    # The server refuses to run as root.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        if user:
            shutil.chown(folder, "nobody")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        Path(folder, "password").write_text(PASSWORD)

        def run(program, *words):
            subprocess.run([PROGRAMS / program, "-D", "data", *words], cwd=folder, check=True, **user)

        run("initdb", "-U", "me", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync")
        settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        run("pg_ctl", "-l", "log", "-o", settings, "--wait", "start")
        try:
            yield f"127.0.0.1:{port}"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def execute(url, script):
    words = [PROGRAMS / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", url.replace(f":{PASSWORD}", "")]
    subprocess.run(words, input=script, text=True, check=True, env=os.environ | {"PGPASSWORD": PASSWORD})


@pytest.fixture
def database(address):
    """The URL of a new database that a script has filled."""

    def create(script):
        server, name = f"postgresql://me:{PASSWORD}@{address}", f"shop{next(NUMBERS)}"
        execute(f"{server}/postgres", f"CREATE DATABASE {name}")
        execute(f"{server}/{name}", script)
        return f"{server}/{name}"

    return create


def test_the_shop(database):
    url = database(f"{SHOP} UPDATE customers SET age = 30 WHERE id = 5")  # That moves the first row to the end.
    ds = gprep.validate(gprep.prepare(url, **TIMES))
    check_shop(ds[0])
    batch = gprep.sample(ds, {"customers": [2]}, [-1, -1], before=np.datetime64("2024-01-02"))
    assert batch["lines"].n_id.tolist() == [0, 1]
    assert ds.name == url.rpartition("/")[2]


def test_the_password_is_neither_shown_nor_stored(database, root, tmp_path, monkeypatch):
    url = database(SHOP)
    flags = ("--time", "orders.placed_at", "--static", "customers")
    spec = invoke("import", url, *flags, "--print-spec").stdout
    (tmp_path / "recipe.toml").write_text(f'[source]\npath = "{url}"')
    commands = [
        ("import", url, *flags),
        ("prepare", url, "--json"),
        ("validate", url),
        ("run", tmp_path / "recipe.toml"),
    ]
    shown = [spec, *(invoke(*words).output for words in [*commands, ("info",), ("list",)])]
    assert not any("hunter2" in text for text in shown)
    assert not any(b"hunter2" in path.read_bytes() for path in root.rglob("*") if path.is_file())

    (tmp_path / "spec.toml").write_text(spec)
    with pytest.raises(GprepError, match="no password supplied"):
        gprep.import_(tmp_path / "spec.toml")
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    check_shop(gprep.import_(tmp_path / "spec.toml")[0])


@pytest.mark.filterwarnings("ignore:.*no row")
def test_attach_and_append_read_a_table(database, root):
    url = database(f"{SHOP} CREATE VIEW pairs AS SELECT referrer AS src, id AS dst FROM customers WHERE referrer > 0")
    ds = gprep.import_(url, table="pairs", relabel=True)
    ds = gprep.attach(ds, nodes=url, table="old_customers", missing_nodes="drop", categories="age")
    ds = gprep.append(ds, url, table="pairs")
    assert (pairs(ds[0]), lists(ds[0].node)["age"]) == ([(0, 1), (0, 1)], [-1, 1])
    assert not any(b"hunter2" in path.read_bytes() for path in root.rglob("*") if path.is_file())


def test_new_data_comes_from_the_database_too(database, root):
    url = database(SHOP)
    ds = gprep.prepare(url, **TIMES)
    check_shop(gprep.prepare(url, like=ds)[0])
    execute(url, "INSERT INTO orders VALUES (3, 5, '2025-01-01', 1); INSERT INTO lines VALUES (3, 1, 1)")
    graph = gprep.append(ds, url)[0]
    assert sorted(pairs(graph["lines", "order_id", "orders"]))[-1] == (3, 2)
    assert not any(b"hunter2" in path.read_bytes() for path in root.rglob("*") if path.is_file())


def test_failures(database, tmp_path):
    url = database(f"{SHOP} CREATE VIEW broken AS SELECT id, 1 / (id - 9) AS n FROM customers")
    with pytest.raises(GprepError, match=r"^postgresql://me@127.*cannot be opened.*password authentication failed"):
        gprep.import_(url.replace(PASSWORD, "wrong"))
    with pytest.raises(GprepError, match=r'database "shop\d+s" does not exist'):
        gprep.import_(f"{url}s")
    with pytest.raises(UsageError, match=r"Unknown table 'order'. Did you mean orders"):
        gprep.import_(url, table="order")
    with pytest.raises(DataError, match=r"table broken cannot be read: .*division by zero"):
        gprep.import_(url, table="broken")


def test_nothing_can_be_written(database):
    url = database("""
        CREATE TABLE log (n INTEGER);
        CREATE FUNCTION note() RETURNS INTEGER LANGUAGE sql AS 'INSERT INTO log VALUES (1) RETURNING n';
        CREATE VIEW edges AS SELECT 0 AS src, note() AS dst
    """)
    with pytest.raises(DataError, match="read-only transaction"):
        gprep.import_(url, table="edges")


def test_one_snapshot_and_no_old_result(database, monkeypatch):
    url, copy = database(SHOP), Database.copy

    def copy_then_write(source, name, *rest):
        copied = copy(source, name, *rest)
        if name == "customers" and rest[-1] is None:
            execute(
                url, "INSERT INTO customers VALUES (11, 'd', 1); INSERT INTO orders VALUES (3, 11, '2025-01-01', 1)"
            )
        return copied

    with monkeypatch.context() as patch:
        patch.setattr(Database, "copy", copy_then_write)
        check_shop(gprep.import_(url, **TIMES)[0])
    with pytest.warns(GprepWarning, match="lacks 2 of its times"):
        assert gprep.import_(url, **TIMES)[0]["orders"].num_nodes == 3


def test_types(database):
    key = "123e4567-e89b-12d3-a456-426614174000"
    url = database(f"""
        CREATE TYPE mood AS ENUM ('low', 'high');
        CREATE DOMAIN years AS SMALLINT; CREATE DOMAIN age AS years;
        CREATE TABLE a (id UUID PRIMARY KEY); CREATE TABLE h (id BYTEA PRIMARY KEY);
        CREATE TABLE n (id NUMERIC PRIMARY KEY);
        CREATE TABLE b (
            a UUID REFERENCES a, h BYTEA REFERENCES h, n NUMERIC REFERENCES n, age age, price MONEY, ok BOOLEAN,
            wait INTERVAL, mood mood, doc JSONB, code CHAR(4), v REAL[], tags TEXT[], clock TIME,
            seen TIMESTAMPTZ, ends DATE
        );
        INSERT INTO a VALUES ('{key}'); INSERT INTO h VALUES ('\\xff00');
        INSERT INTO n VALUES (10), (9), (9007199254740993);
        INSERT INTO b VALUES (
            '{key}', '\\xff00', 9007199254740993, 30, 1.5, true, '1 hour', 'high', '{{"k": 1}}', 'é',
            '{{1, 2}}', '{{x, y}}', '10:00', '1970-01-01 01:00:01+01', 'infinity'
        )
    """)
    graph = gprep.import_(url, time="b.seen")[0]
    assert [lists(graph[name].node)["orig_id"] for name in "ahn"] == [[key], ["ff00"], [9, 10, 2**53 + 1]]
    assert [pairs(graph["b", name, name]) for name in "ahn"] == [[(0, 0)], [(0, 0)], [(0, 2)]]
    assert lists(graph["b"].node) == {
        "feat": [[30, 1.5, 1, 3600]],
        **{"mood": ["high"], "doc": ['{"k": 1}'], "code": ["é"], "v": [[1, 2]], "tags": [["x", "y"]]},
        **{"clock": ["10:00:00"], "time": [10**6], "ends": [-(2**63)]},
    }


def test_schemas_partitions_and_privileges(database):
    url = database(f"""
        CREATE SCHEMA "Crm"; CREATE TABLE "Crm".users (id INT PRIMARY KEY); INSERT INTO "Crm".users VALUES (1);
        CREATE TABLE events (id INT PRIMARY KEY, who INT REFERENCES "Crm".users) PARTITION BY HASH (id);
        CREATE TABLE events_0 PARTITION OF events FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE events_1 PARTITION OF events FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE TABLE notes (event INT REFERENCES events); CREATE TABLE old_notes () INHERITS (notes);
        INSERT INTO events SELECT n, 1 FROM generate_series(1, 200000) n;
        INSERT INTO notes VALUES (7); INSERT INTO old_notes VALUES (8);
        CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'; GRANT SELECT ON events, notes TO guest
    """)
    graph = gprep.import_(url, drop="old_notes.*", memory="384MiB")[0]
    assert {name: graph[name].num_nodes for name in graph.node_types} == {"Crm.users": 1, "events": 200_000, "notes": 1}
    assert pairs(graph["notes", "event", "events"]) == [(0, 6)]
    with pytest.warns(GprepWarning, match="left out the reference who"):
        graph = gprep.import_(url.replace("//me:", "//guest:"))[0]
    assert (set(graph.node_types), list(graph["events"].node)) == ({"events", "notes"}, ["orig_id"])
