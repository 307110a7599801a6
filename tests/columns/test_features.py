"""Which columns go into feat, and how."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import MultiLabelBinarizer

import gprep
from gprep import DataError, GprepWarning
from tests.support.files import lists

GENRES = [["Comedy", "Drama"], ["Drama"], [], ["Sci Fi", "Comedy"]]
HOT = [[1, 1, 0], [0, 1, 0], [0, 0, 0], [1, 0, 1]]


@pytest.fixture
def nodes(file):
    def read(table, **options):
        table = file(table, "nodes.csv") if isinstance(table, str) else table
        return gprep.import_(file("0,1\n"), nodes=table, **options)

    return read


def test_targets_folds_and_keys_are_no_features(nodes):
    others = ["fold", "kfold", "cv_fold", "Fold2", "fold_id", "company_id", "regionKey", "is_train", "churn_label"]
    features = ["age", "fold_change", "paid", "price_index", "blood_test"]
    header = ",".join(["id", "target", *others, *features])
    dataset = nodes(f"{header}\n0,5{',1' * 14}\n1,6{',2' * 14}\n")
    assert dataset.report["feat_columns"] == features
    assert lists(dataset[0].node) == {"feat": [[1] * 5, [2] * 5], "label": [5, 6]} | {key: [1, 2] for key in others}


def test_a_target_beside_a_label_is_an_attribute_and_can_be_chosen(nodes):
    text = "id,x,label,target\n0,1,3,5\n1,2,4,6\n"
    assert lists(nodes(text)[0].node) == {"feat": [[1], [2]], "label": [3, 4], "target": [5, 6]}
    assert lists(nodes(text, features="x,target")[0].node)["feat"] == [[1, 5], [2, 6]]


def test_the_row_numbers_of_pandas_give_way_to_a_key(nodes):
    text = pd.DataFrame({"user_id": [1, 0], "age": [30, 40]}).to_csv()
    assert lists(nodes(text)[0].node) == {"feat": [[40], [30]]}


@pytest.mark.parametrize("cell", ["#DIV/0!", "1,234.50", "$12.5", "12 %", "(7)", "unknown"])
@pytest.mark.parametrize("place", [0, 1, 1500])
def test_one_odd_cell_does_not_take_numbers_out_of_feat(nodes, small_blocks, cell, place):
    cells = ["1.5"] * (place + 2)
    cells[place] = cell
    text = pd.DataFrame({"id": range(len(cells)), "price": cells, "age": 1}).to_csv(index=False)
    with pytest.raises(DataError, match=f'in line {place + 2} .*`na`.*`categories="price"`.*`features`') as error:
        nodes(text)
    assert repr(cell) in str(error.value)


def test_the_ways_out_for_an_odd_cell(nodes):
    text = "id,price,age\n0,1.5,3\n1,#DIV/0!,4\n2,2,5\n"
    with pytest.warns(GprepWarning, match="NaN in feat"):
        np.testing.assert_array_equal(nodes(text, na="#DIV/0!")[0].node["feat"], [[1.5, 3], [np.nan, 4], [2, 5]])
    assert nodes(text, categories="price")[0].node["price"].categories == ["1.5", "2"]
    with pytest.warns(GprepWarning, match="kept column 'price' as text"):
        assert lists(nodes(text, features="age")[0].node)["price"] == ["1.5", "#DIV/0!", "2"]


def test_a_column_of_amounts_is_numbers_but_codes_and_declared_text_are_not(nodes):
    with pytest.raises(DataError, match=r"'\$12.5' in line 2 is not a plain number"):
        nodes("id,price\n0,$12.5\n1,$3\n")
    assert lists(nodes(pa.table({"id": [0, 1], "price": ["1.5", "$3"]}))[0].node) == {"price": ["1.5", "$3"]}
    tickets = [str(i) if i % 4 else f"PC {i}" for i in range(60)]
    with pytest.warns(GprepWarning, match="kept column 'ticket' as text"):
        assert lists(nodes(pd.DataFrame({"ticket": tickets}).to_csv())[0].node) == {"ticket": tickets}


@pytest.mark.parametrize("cell", ["192.168.100.1", "555 123 4567", "1.2.3"])
def test_addresses_and_telephone_numbers_are_text(nodes, cell):
    assert lists(nodes(f"id,x\n0,{cell}\n1,{cell}\n")[0].node) == {"x": [cell] * 2}


def test_keeping_a_word_as_a_class_leaves_missing_numbers_missing(nodes):
    with pytest.warns(GprepWarning, match="NaN in feat"):
        node = nodes("id,age,label\n0,1,NA\n1,NA,EU\n", na="")[0].node
    np.testing.assert_equal(lists(node), {"feat": [[1], [np.nan]], "label": [1, 0]})


@pytest.mark.filterwarnings("ignore:Replaced the node attribute 'g'")
def test_new_rows_are_encoded_as_the_old_ones_were(nodes, file):
    dataset = nodes('id,age,g\n0,1,"Paris, France"\n1,2,"Rome, Italy"\n', features="age,g")
    changed = gprep.attach(dataset, nodes=file('id,G,Age\n0,"Rome, Italy",7\n1,Italy,8\n'), features="g,age")
    assert lists(changed[0].node)["feat"] == [[7, 0, 1, 0], [8, 0, 0, 1]]
    longer = gprep.append(changed, nodes=file('id,g,age\n2,"Rome, Italy",9\n'))
    assert lists(longer[0].node)["feat"][2] == [9, 0, 1, 0]


def test_leading_zeros_are_kept(nodes, read):
    assert lists(nodes("id,month\n0,07\n1,12\n")[0].node) == {"feat": [[7], [12]], "month": ["07", "12"]}
    assert lists(read("src,dst,zip\n0,1,02134\n0,1,2134\n").edge) == {"zip": ["02134", "2134"]}
    assert read("src,dst,relation\n0,1,01\n0,1,1\n").edge["reltype"].categories == ["01", "1"]


@pytest.mark.parametrize("spell", ["|".join, "; ".join, ",".join, str, json.dumps, list])
def test_lists_of_names_are_multi_hot(nodes, spell):
    frame = pd.DataFrame({"id": range(4), "genres": list(map(spell, GENRES))})
    for table in (frame, frame.to_csv(index=False)) if spell is not list else (frame,):
        dataset = nodes(table, features="genres")
        assert lists(dataset[0].node)["feat"] == HOT
        assert dataset.report["feat_columns"] == ["genres=Comedy", "genres=Drama", "genres=Sci Fi"]


@given(rows=st.lists(st.lists(st.sampled_from(["a", "b c", "é", "NA"]), unique=True), min_size=2).filter(any))
def test_multi_hot_is_what_scikit_learn_gives(nodes, rows):
    for cells in (rows, list(map("|".join, rows))):
        feat = nodes(pa.table({"id": range(len(rows)), "x": cells}), features="x")[0].node["feat"]
        np.testing.assert_array_equal(feat, MultiLabelBinarizer().fit_transform(rows))


def test_a_name_with_a_comma_and_a_listed_category_stay_whole(nodes):
    cities = nodes('id,city\n0,"Portland, OR"\n1,"Salem, OR"\n', features="city")
    assert cities.report["feat_columns"] == ["city=Portland, OR", "city=Salem, OR"]
    assert nodes("id,g\n0,a|b\n1,a\n", features="g", categories="g").report["feat_columns"] == ["g=a", "g=a|b"]


def test_new_rows_join_a_multi_hot_feature(nodes, file):
    dataset = nodes('id,g\n0,"a,b"\n1,"b,c"\n', features="g")
    assert lists(gprep.append(dataset, nodes=file('id,g\n2,"c,a"\n'))[0].node)["feat"][2] == [1, 0, 1]


def test_the_genres_of_movielens(real_data):
    folder = real_data / "tables" / "ml-latest-small"
    options = {"src_type": "user", "dst_type": "movie", "nodes": {"movie": folder / "movies.csv"}}
    feat = gprep.import_(folder / "ratings.csv", features="genres", **options)[0]["movie"].node["feat"]
    np.testing.assert_array_equal(feat, pd.read_csv(folder / "movies.csv").genres.str.get_dummies())
    assert feat.shape == (9742, 20)
