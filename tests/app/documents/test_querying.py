"""Queries: what they give, what they may not do, and how their tables are kept."""

import csv
import io
import json
from contextlib import closing

import pytest

from cutaway.documents import indexing, querying
from cutaway.documents.index import Index
from cutaway.documents.querying import Tables
from cutaway.documents.tables.result import QueryResult
from cutaway.documents.tables.series import series_of
from cutaway.errors import AppError
from damaging import junk_the_page_of, run_sql

SALES = "Sales\n\nDay,Item,Unit Cost,Count\n" + "".join(
    f"2025-0{1 + row % 3}-01,{['Tea', 'Jam'][row % 2]},0.1,{row % 2 + 1}\n" for row in range(300)
)


def indexed(folder, file=None, **texts):
    folder.mkdir(exist_ok=True)
    for name, text in texts.items():
        (folder / f"{name}.csv").write_text(text)
    index = Index(file)
    list(indexing.add_files(index, [folder / f"{name}.csv" for name in texts]))
    return index


@pytest.fixture
def tables(tmp_path):
    with closing(
        indexed(tmp_path, sales=SALES + "Total,,30,450\n", order="Item,Tax\nTea,5%\nJam,soon\nHam,1%")
    ) as index:
        yield Tables.of([index])


def test_a_result_is_exact_and_says_what_was_counted(tables):
    result = tables.query(
        """SELECT sum("Unit Cost"), sum(Count) / 4 AS part FROM sales WHERE Item = 'tea' LIMIT 5;"""
    )
    assert result.rows == ((15, 37.5),)
    assert result.account == "Counted 150 of the 300 rows of sales. Left out 1 row of totals: row 304 (“Total”)."
    joined = tables.query("SELECT max(Tax) FROM sales JOIN t_order USING (Item)")
    assert (joined.rows, len(joined.paths)) == (((0.05,),), 2)
    assert joined.account.startswith("Drew on all 3 rows of t_order, and all 300 rows of sales.")
    assert "“Tax” is mixed" in joined.account


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("DELETE FROM sales", "only read"),
        ("WITH a AS (SELECT 1) UPDATE sales SET Count = 0", "only read"),
        ("SELECT 1; DROP TABLE sales", "only read"),
        ("ATTACH '{made}' AS other", "only read"),
        ("VACUUM INTO '{made}'", "only read"),
        ("PRAGMA query_only = OFF", "only read"),
        ("SELECT * FROM pragma_database_list", "only read"),
        ("SELECT load_extension('{made}')", "only read"),
        ("", "only read"),
        ("SELECT text FROM passages", "The tables are: t_order, sales"),
        ('SELECT sum("Cost") FROM sales', "The columns are: Day, Item, `Unit Cost`, Count"),
        ("SELECT sum(Item) FROM sales", "does not hold numbers"),
        ("SELECT zeroblob(2000000)", "too big"),
        pytest.param("SELECT " + "1+" * 6000, "longer than", id="long"),
    ],
)
def test_what_a_query_may_not_do(tables, tmp_path, statement, said):
    with pytest.raises(AppError, match=said):
        tables.query(statement.format(made=tmp_path / "made"))
    assert not (tmp_path / "made").exists()


def test_time_memory_and_rows_have_limits(tables, monkeypatch):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
    result = tables.query(endless + "SELECT i FROM n", most_rows=5)
    assert (len(result.rows), result.cut) == (5, True) and "cut off after 5 rows" in result.account
    assert tables.query(endless + "SELECT printf('%.900c', 'x') FROM n", most_rows=5).rows[2:] == ()
    with pytest.raises(AppError, match="GB of memory"):
        tables.query(endless + "SELECT zeroblob(900000) || i AS text FROM n ORDER BY i DESC")
    monkeypatch.setattr(querying, "MAX_SECONDS", 0.3)
    with pytest.raises(AppError, match=r"more than 0\.3 s"):
        tables.query(endless + "SELECT count(*) FROM n")


def test_cells_stay_text_in_sql_and_in_csv(tmp_path):
    name, cell = "a`) ; DROP TABLE x; --", "=HYPERLINK('x'); --"
    with closing(indexed(tmp_path, odd=f"{name},n\n{cell},-2\n@x,3")) as index:
        result = Tables.of([index]).query("SELECT * FROM odd")
    assert (result.columns, result.rows) == ((name, "n"), ((cell, -2), ("@x", 3)))
    assert list(csv.reader(io.StringIO(result.as_csv())))[1:] == [[f"'{cell}", "-2"], ["'@x", "3"]]


def test_tables_follow_their_files_and_leave_nothing(tmp_path):
    file = tmp_path / "index.sqlite3"
    with (
        closing(indexed(tmp_path / "a", file, sales=SALES)) as index,
        closing(indexed(tmp_path / "b", sales=SALES)) as other,
    ):
        assert [table.name for table in Tables.of([index, other, index]).all] == ["sales", "sales_2"]
        before = Tables.of([index])
        packed = index.packed_rows(before.all[0])
        (tmp_path / "a/sales.csv").write_text("Item,Count\nQuince,1")
        list(indexing.add_files(index, [tmp_path / "a/sales.csv"]))
        assert Tables.of([index]).query("SELECT * FROM sales").rows == (("Quince", 1),)
        with pytest.raises(AppError, match="just been changed"):
            before.query("SELECT * FROM sales")
        index.hidden = {str(tmp_path / "a/sales.csv")}
        assert index.tables() == []
        index.erase(index.hidden)
    left = b"".join(each.read_bytes() for each in tmp_path.glob("index.*"))
    assert b"Quince" not in left and packed[100:140] not in left


def test_damage_never_changes_a_total(tmp_path):
    file = tmp_path / "index.sqlite3"
    indexed(tmp_path, file, sales=SALES).close()
    run_sql(file, "INSERT INTO vectors VALUES (1, 1, 'a vector')")
    junk_the_page_of(file, b"a vector")
    told = []
    with closing(Index(file, tell=told.append)) as index:
        index.open()
        assert "has been rebuilt" in told[0]
        assert Tables.of([index]).query("SELECT sum(Count) FROM sales").rows == ((450,),)
    run_sql(file, "UPDATE tables SET packed = CAST(substr(packed, 1, 99) || 'x' || substr(packed, 101) AS BLOB)")
    with closing(Index(file)) as index, pytest.raises(AppError, match="copy is damaged"):
        Tables.of([index]).query("SELECT sum(Count) FROM sales")


def test_the_commands(cutaway, tmp_path):
    (tmp_path / "2025 Sales.csv").write_text(SALES)
    cutaway("docs", "add", "shop", tmp_path / "2025 Sales.csv", "--keywords-only")
    [table] = json.loads(cutaway("docs", "tables", "shop", "--json"))
    assert (table["name"], table["path"], table["rows"]) == ("t_2025_sales", str(tmp_path / "2025 Sales.csv"), 300)
    assert [(column["name"], column["type"]) for column in table["columns"][:3]] == [
        ("Day", "date"),
        ("Item", "text"),
        ("Unit Cost", "number"),
    ]
    found = json.loads(cutaway("docs", "query", "shop", "SELECT max(Day) AS last FROM t_2025_sales", "--json"))
    assert (found["columns"], found["rows"]) == (["last"], [["2025-03-01"]])
    (tmp_path / "2025 Sales.csv").write_text(SALES + "2025-04-01,Tea,0.1,1\n")
    assert "2025-04-01" in cutaway("docs", "query", "shop", "SELECT max(Day) FROM t_2025_sales")


def test_a_column_that_is_called_by_a_year_is_not_taken_for_that_number(tmp_path):
    with closing(indexed(tmp_path, years="Area,2023,2024\nNorth,5,6\nSouth,7,9\n")) as index:
        with pytest.raises(AppError, match="Write `2023`"):
            Tables.of([index]).query("SELECT sum(`2024` - 2023) FROM years")
        assert Tables.of([index]).query('SELECT sum("2023") FROM years LIMIT 1').rows == ((12,),)


def test_only_labels_with_numbers_make_a_chart_and_dates_keep_their_distances():
    def charted(*rows):
        return series_of(QueryResult(sql="", columns=("a", "b", "c")[: len(rows[0])], rows=rows))

    assert charted(("x", 1)) == charted(("x", "y"), ("z", 1)) == charted((1,), (2,)) == []
    [series] = charted(("2025-01-01", "p", -3), ("2025-01-02", "q", None), ("2025-01-05", "r", 70))
    assert (series.name, series.places, series.ticks) == ("c", [0, 0.25, 1], [-20, 0, 20, 40, 60, 80])
