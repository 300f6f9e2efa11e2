"""Every form of one graph reads alike, and what would be misread is refused."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import propriety as pr
from propriety.data.graphs import read_graph, read_neighbourhoods

NODES = ["1.1", "1.10", "2", "Z"]
PAIRS = [("1.1", "2"), ("2", "1.10")]
MATRIX = np.array([[0, 0, 1, 0], [0, 0, 1, 0], [1, 1, 0, 0], [0, 0, 0, 0]])


def test_every_form_gives_the_same_graph(tmp_path):
    lines = "".join(f"{a},{b}\n" for a, b in PAIRS)
    (tmp_path / "headed.csv").write_text("from,to\n" + lines)
    pd.DataFrame(PAIRS, columns=["from", "to"]).to_csv(tmp_path / "row_names.csv")
    labelled = pd.DataFrame(MATRIX, NODES, NODES)
    labelled.iloc[[2, 0, 3, 1], ::-1].to_csv(tmp_path / "shuffled.csv")
    matrices = [
        MATRIX,
        MATRIX.tolist(),
        sparse.coo_array(MATRIX),
        labelled.iloc[[1, 3, 2, 0], ::-1],
    ]
    drawn = [nx.Graph(PAIRS), nx.Graph(PAIRS).to_directed(), nx.MultiGraph(PAIRS * 2)]
    files = map(pr.read_table, sorted(tmp_path.iterdir()))
    for form in [PAIRS, set(PAIRS), pd.DataFrame(PAIRS), *matrices, *drawn, *files]:
        assert (read_graph(form, NODES).adjacency().toarray() == MATRIX).all(), form


def test_a_file_with_no_header_keeps_its_first_edge(tmp_path):
    (tmp_path / "bare.csv").write_text("a,b\nb,c\n")
    assert read_graph(pr.read_table(tmp_path / "bare.csv"), "abc").pairs() == [
        ("a", "b"),
        ("b", "c"),
    ]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([("1.1", "3")], "has '3', but the data has no such node"),
        ([("2", "2")], "joins '2' to itself"),
        (["2Z"], "An edge is a pair"),
        (np.triu(MATRIX), "not symmetric"),
        (MATRIX * np.add.outer(range(4), range(4)), "weights or distances"),
        (np.where(MATRIX, 1, np.nan), "missing values"),
        (np.eye(3), "4 nodes, but the graph has shape"),
        (nx.DiGraph(PAIRS), "undirected"),
        ({"from": ["2"], "to": ["Z"], "km": [3.5]}, "needs two columns"),
        ({"from": ["2", None], "to": ["Z", "Z"]}, "row 1"),
        ("edges.csv", "read_table"),
    ],
)
def test_refusals(given, cause):
    with pytest.raises(pr.InputError, match=cause):
        read_graph(given, NODES)


def test_a_loose_reading_takes_only_which_pairs_are_joined():
    for form in (MATRIX * 0.3 + np.eye(4), [(0, "2"), ("2", 1)], nx.DiGraph(PAIRS)):
        assert (read_graph(form, NODES, exact=False).adjacency().toarray() == MATRIX).all()


def test_neighbourhoods_keep_their_directions():
    for form in ({1: [0], 0: [], 2: [0]}, [[], [0], [0]], nx.DiGraph([(1, 0), (2, 0)])):
        assert read_neighbourhoods(form).pairs() == [(1, 0), (2, 0)]
