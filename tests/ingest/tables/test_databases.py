"""SQLite and DuckDB files, and what needs no PostgreSQL server. tests/interop/postgres has the rest."""

import gzip
import socket
import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing

import duckdb
import numpy as np
import pytest
from click.testing import CliRunner

import gprep
from gprep import DataError, GprepError, GprepWarning, UsageError
from gprep.cli import main
from gprep.readers.databases.database import Database
from gprep.readers.databases.places import as_server
from tests.support.cli import invoke, invoke_json
from tests.support.databases import RETURNS, SHOP, TIMES, check_shop
from tests.support.files import lists, named_pairs, pairs

pytestmark = pytest.mark.filterwarnings("ignore:.*lacks 1 of its times")
FLAGS = ("--time", "orders.placed_at", "--static", "customers")
PARENTS = "CREATE TABLE a (id INTEGER PRIMARY KEY); INSERT INTO a VALUES (1), (2);"


def run(path, script):
    if path.suffix == ".duckdb":
        with duckdb.connect(path) as connection:
            connection.execute(script)
    else:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(script)
    return path


@pytest.fixture(params=["sqlite", "duckdb"])
def shop(request, tmp_path):
    return run(tmp_path / f"sh?p #1.{request.param}", SHOP)


@pytest.fixture
def sqlite(tmp_path):
    return lambda script: run(tmp_path / "test.db", script)


def test_a_database_becomes_a_graph_that_is_ready_to_sample(shop):
    before = shop.read_bytes()
    ds = gprep.validate(gprep.prepare(shop, **TIMES))
    check_shop(ds[0])
    for day, lines in (("2024-01-01", []), ("2024-01-02", [0, 1])):
        batch = gprep.sample(ds, {"customers": [2]}, [-1, -1], before=np.datetime64(day))
        assert batch["lines"].n_id.tolist() == lines
    assert shop.read_bytes() == before
    assert str(shop.parent) not in (ds.path / "manifest.json").read_text()


def test_the_printed_spec_gives_the_same_graph(shop, tmp_path):
    text = invoke("import", shop, "--print-spec").stdout
    assert '# time = "born"\n# static = true' in text
    (tmp_path / "open.toml").write_text(text)
    check_shop(gprep.import_(tmp_path / "open.toml", **TIMES)[0])
    (tmp_path / "whole.toml").write_text(invoke("import", shop, *FLAGS, "--print-spec").stdout)
    check_shop(gprep.import_(tmp_path / "whole.toml")[0])


@pytest.mark.parametrize("command", ["import", "prepare"])
def test_the_summary_has_each_tables_rows_time_and_references(shop, command):
    for _ in ("made", "reused"):
        rows = [" ".join(line.split()) for line in invoke(command, shop, *FLAGS).stderr.splitlines()]
        assert "orders 2 placed_at buyer -> customers (1 without)" in rows
        assert "lines 3 from orders order_id -> orders" in rows
        assert "customers 3 static referrer -> customers (2 without)" in rows


def test_validate_and_recipes_take_a_database(shop, tmp_path):
    recipe = f'[source]\npath = "{shop.name}"\ntime = ["orders.placed_at", "customers.born"]\n[[steps]]\nname = "csr"'
    (tmp_path / "r.toml").write_text(recipe)
    assert invoke_json("run", tmp_path / "r.toml")["num_edges"] == invoke_json("validate", shop)["num_edges"] == 16


def test_dates_without_a_time_are_refused_before_any_table_is_read_through(shop, monkeypatch):
    copy, limits = Database.copy, []
    monkeypatch.setattr(Database, "copy", lambda *given: limits.append(given[-1]) or copy(*given))
    said = invoke("import", shop, *FLAGS[:2], code=1).stderr
    assert "--time customers.born" in said and "--static customers" in said
    assert set(limits) == {1000}


def test_flags_name_the_columns_of_tables(shop):
    options = {"label": "customers.age", "features": ["LINES.count"], "drop": [f"{RETURNS}.*", "born", "orders.buyer"]}
    graph = gprep.import_(shop, time="placed_at", categories="customers.email", **options)[0]
    assert {name for _, name, _ in graph.edge_types} == {"referrer", "rev_referrer", "order_id", "rev_order_id"}
    assert lists(graph["customers"].node) == {"email": [0, -1, 1], "label": [30, 45, 50], "orig_id": [5, 7, 9]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "order.placed_at"}, "Unknown table 'order'. Did you mean orders"),
        ({"time": "orders.placed"}, "orders: Unknown column 'placed'. Did you mean placed_at"),
        ({"static": "customer"}, "Unknown table 'customer'"),
        ({"time": ["orders.placed_at", "orders.total"]}, "orders can have one time"),
        ({"time": "orders.placed_at", "static": "orders"}, "orders can have one time"),
        ({"src": "a", "dst": "b"}, "`src` does not apply to the database"),
        ({"table": "order"}, "Unknown table 'order'"),
    ],
)
def test_wrong_options(shop, options, message):
    with pytest.raises(UsageError, match=message):
        gprep.import_(shop, **options)


def test_one_table_or_view_beside_files(shop, file):
    graph = gprep.import_(shop, table="lines", src="order_id", dst="place", src_type="node", dst_type="node")[0]
    assert (pairs(graph), lists(graph.edge)) == ([(1, 1), (1, 2), (2, 1)], {"count": [4, 5, 6]})
    edges = file("src,dst\n7,9\n")
    spec = f'[nodes.user]\npath = "{shop}"\ntable = "old_customers"\n'
    spec += f'[[edges]]\npath = "{edges}"\ntype = ["user", "to", "user"]'
    assert named_pairs(gprep.import_(file(spec, "spec.toml"))[0]) == [(7, 9)]
    with pytest.raises(UsageError, match="is a database"):
        gprep.import_(edges, nodes=shop)
    with pytest.raises(UsageError, match="no SQLite or DuckDB file"):
        gprep.import_(edges, table="lines")


def test_a_changed_database_is_read_again(shop):
    first = gprep.import_(shop)
    assert gprep.import_(shop).path == first.path
    run(shop, "UPDATE lines SET count = 9")
    assert lists(gprep.import_(shop)[0]["lines"].node)["feat"] == [[9]] * 3


def test_writes_to_the_log_are_seen_by_the_next_import_and_not_by_this_one(sqlite, monkeypatch):
    path, copy = sqlite(f"PRAGMA journal_mode = WAL; {SHOP}"), Database.copy
    script = "INSERT INTO customers (id, age) VALUES (11, 1); INSERT INTO orders VALUES (3, 11, '2025-01-01', 1)"
    # It keeps the log from being merged into the file, and is a process of its own as a real writer would be.
    code = "import sqlite3, sys\nc = sqlite3.connect(sys.argv[1])\n"
    code += "for line in sys.stdin: c.executescript(line); print(flush=True)"
    with subprocess.Popen([sys.executable, "-c", code, path], stdin=-1, stdout=-1, text=True, bufsize=1) as writer:

        def write(script):
            print(script, file=writer.stdin)
            writer.stdout.readline()

        def copy_then_write(database, name, *rest):
            copied = copy(database, name, *rest)
            if name == "customers" and rest[-1] is None:
                write(script)
            return copied

        with monkeypatch.context() as patch:
            patch.setattr(Database, "copy", copy_then_write)
            check_shop(gprep.import_(path, **TIMES)[0])
        assert gprep.import_(path, **TIMES)[0]["orders"].num_nodes == 3
        write("DELETE FROM orders WHERE id = 3")
        assert gprep.import_(path, **TIMES)[0]["orders"].num_nodes == 2


def test_a_key_that_refers_to_no_row(sqlite):
    path = sqlite(f"{PARENTS} CREATE TABLE b (id PRIMARY KEY, a REFERENCES A); INSERT INTO b VALUES (70, 1), (80, 3)")
    with pytest.raises(DataError, match=r"test.db, table b, row 1 \(id 80\): b.a is 3, but no row of a has"):
        gprep.import_(path)
    assert gprep.import_(path, missing_nodes="drop").num_edges == 2


def test_sqlite_cells_of_any_type(sqlite):
    rows = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)"
    path = sqlite(f"""
        CREATE TABLE a (id BLOB PRIMARY KEY); INSERT INTO a VALUES (x'ff00');
        CREATE TABLE b (a REFERENCES a, late TEXT, mixed, gaps REAL, zip TEXT, big_id, photo BLOB);
        {rows} INSERT INTO b SELECT NULL, NULL, i, '', '007', 9007199254740993, x'01' FROM n;
        INSERT INTO b VALUES (x'ff00', 'word', 0.5, 1.0 / 3, '008', 1, NULL);
    """)
    with pytest.raises(DataError, match="column 'photo' cannot be kept"):
        gprep.import_(path)
    with pytest.warns(GprepWarning, match="empty cells are NaN"):
        graph = gprep.import_(path, drop="photo")[0]
    b = lists(graph["b"].node)
    assert (lists(graph["a"].node), pairs(graph["b", "a", "a"])) == ({"orig_id": ["ff00"]}, [(3000, 0)])
    assert (b["late"][-2:], b["zip"][-2:], b["big_id"][-2:]) == (["", "word"], ["007", "008"], [2**53 + 1, 1])
    np.testing.assert_array_equal(b["feat"][-2:], np.array([[3000, np.nan], [0.5, 1 / 3]], np.float32))


def test_odd_sqlite_schemas(sqlite):
    path = sqlite(f"""{PARENTS}
        CREATE TABLE pair (x, "1", PRIMARY KEY (x, "1")) WITHOUT ROWID; INSERT INTO pair VALUES (2, 1), (1, 2);
        CREATE TABLE empty (id INTEGER PRIMARY KEY AUTOINCREMENT, a REFERENCES a, n REAL);
        CREATE VIRTUAL TABLE search USING fts5(body);
        CREATE TABLE b (
            "p,q" REFERENCES a, r, lost REFERENCES gone, twice AS (r * 2),
            FOREIGN KEY ("p,q", R) REFERENCES pair ("1", X)
        );
        INSERT INTO b VALUES (1, 2, 3);
    """)
    with pytest.warns(GprepWarning, match="left out the reference lost, since 'gone' is no table"):
        graph = gprep.prepare(path)[0]
    assert {name: graph[name].num_nodes for name in graph.node_types} == {"a": 2, "b": 1, "empty": 0, "pair": 2}
    assert (pairs(graph["b", "r_0", "pair"]), pairs(graph["b", "0", "a"])) == ([(0, 1)], [(0, 0)])
    assert lists(graph["b"].node) == {"feat": [[4]]}


def test_duckdb_types_and_schemas(tmp_path):
    key = "123e4567-e89b-12d3-a456-426614174000"
    script = f"""
        CREATE SCHEMA s; CREATE TABLE s.a (id UUID PRIMARY KEY); INSERT INTO s.a VALUES ('{key}');
        CREATE TABLE s.b (
            a UUID REFERENCES s.a, mood ENUM ('low', 'high'), wait INTERVAL, n HUGEINT, v FLOAT[2], place STRUCT(x INT),
            seen TIMESTAMPTZ, ends DATE
        );
        INSERT INTO s.b VALUES ('{key}', 'high', '1 hour', 5, [1, 2], {{'x': 3}}, '1970-01-01 01:00:01+01', 'infinity');
    """
    graph = gprep.import_(run(tmp_path / "x.duckdb", script), time="s.b.seen")[0]
    assert lists(graph["s.a"].node) == {"orig_id": [key]}
    expected = {"feat": [[3600, 5, 3]], "mood": ["high"], "v": [[1, 2]], "ends": [-(2**63)], "time": [10**6]}
    assert lists(graph["s.b"].node) == expected


def test_a_database_without_foreign_keys(sqlite):
    with pytest.raises(DataError, match=r"declares no foreign keys.*gprep import .* --print-spec"):
        gprep.import_(path := sqlite(PARENTS))
    assert "[nodes.a]" in invoke("import", path, "--print-spec").stdout


def test_a_damaged_database(shop):
    shop.write_bytes(shop.read_bytes()[:200])
    with pytest.raises(GprepError, match="cannot be"):
        gprep.import_(shop)


def test_a_compressed_database_is_not_taken_for_text(shop, file):
    with pytest.raises(DataError, match="is a database, which can be read only as a plain file"):
        gprep.import_(file(gzip.compress(shop.read_bytes()), "shop.gz"))


def test_a_missing_driver(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, f"adbc_driver_{shop.suffix[1:]}", None)
    with pytest.raises(GprepError, match=rf"Install the extra gprep\[{shop.suffix[1:]}\]"):
        gprep.import_(shop)


@pytest.mark.parametrize(
    ("url", "full"),
    [
        ("postgres://me:s3@r:t@host:5/shop", "postgresql://me@host:5/shop?password=s3%40r%3At"),
        ("postgresql+psycopg://me:s3%2F?@[::1]/shop?a=b", "postgresql://me@[::1]/shop?a=b&password=s3%2F%3F"),
        ("postgresql://host?password=s3@r/t&user=me@x", "postgresql://host?user=me@x&password=s3%40r%2Ft"),
        ("postgresql:///shop?host=/run&sslpassword=s3", "postgresql:///shop?host=/run&sslpassword=s3"),
    ],
)
def test_a_url_is_parted_from_its_password(url, full):
    server = as_server(url)
    assert server.full_url == full
    assert "s3" not in f"{server} {server!r} {server.url} {server.name}"


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("postgresql://me:hunter2@{}/shop", "Connection refused"),
        ("postgresql://me:hunter2%zz@{}/shop?unknown=1", "invalid URI query parameter"),
        ("postgresql://me:1/hunter2@{}/shop", "is not of the form"),
        ("postgresql://me:hunter2/x@{}/shop", "is not of the form"),
        ("postgresql://{}/shop?password=x&hunter2", "is not of the form"),
        ("postgresql://me:hunter2@{}/shop?a=b=c", "cannot be opened"),
        ("mysql://me:hunter2@{}/shop", "is not a URL that gprep can use"),
        ("host={} password=hunter2", "Give the database as a URL"),
    ],
)
def test_a_failed_connection_shows_no_password(url, reason, file):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # It is ours, and refuses all since it does not listen.
        url = url.format("{}:{}".format(*closed.getsockname()))
        spec = file(f'[nodes.a]\npath = "{url}"\ntable = "a"\nreferences = {{ b = "a" }}', "spec.toml")
        for source in (url, spec):
            with pytest.raises(GprepError) as caught:
                gprep.prepare(source)
            assert reason in str(caught.value)
            assert "hunter2" not in "".join(traceback.format_exception(caught.value))
        for command in ("import", "validate"):
            result = CliRunner().invoke(main, [command, url, "--json"], catch_exceptions=False)
            assert result.exit_code in (1, 2) and "hunter2" not in result.output
