"""Predictions set against known distances and mutational scans."""

import itertools
import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

import propriety as pr

SEQUENCE = "MKTAYIAKQRGISFVKSHFSRQLEERLGWCDN"
PLACES = np.random.default_rng(0).uniform(0, 18, (32, 3)).round(3)
APART = np.linalg.norm(PLACES[:, None] - PLACES, axis=2)


@pytest.fixture(scope="module")
def fit():
    letters = np.random.default_rng(1).choice(list(SEQUENCE), (8, 32))
    rows = {"query/11-42": SEQUENCE} | {str(k): "".join(row) for k, row in enumerate(letters)}
    return pr.fit(pr.models.Potts(), pr.models.Alignment.of(rows, focus="query"))


def pairs():
    rows = [
        (i + 1, j + 1, SEQUENCE[i], SEQUENCE[j], i + 11, j + 11, APART[i, j])
        for i, j in itertools.combinations(range(32), 2)
    ]
    return pl.DataFrame(rows, ["c1", "c2", "a", "b", "r1", "r2", "cb_dist"], orient="row")


def test_every_form_of_table_gives_the_precision_counted_by_hand(fit, tmp_path):
    near = [APART[x["i"] - 11, x["j"] - 11] < 9 for x in fit.ranked_pairs(6)]
    bare = pairs().select("r2", "r1", "cb_dist")
    bare.write_csv(tmp_path / "bare.txt", include_header=False, separator=" ")
    np.savetxt(tmp_path / "square.txt", APART)
    files = [pr.io.read_distances(tmp_path / name) for name in ("bare.txt", "square.txt")]
    for known in (pairs(), bare.filter(pl.col("cb_dist") < 12), APART, *files):
        judged = fit.with_distances(known, cutoff=9)
        found = [(row["pairs"], row["contacts"]) for row in judged.precision()]
        assert found == [(top, sum(near[:top])) for top in (6, 16, 32, len(near))]
    pr.save(judged, tmp_path / "fit")
    assert pr.load(tmp_path / "fit").to_dict() == judged.to_dict()
    legend = [text.get_text() for text in judged.plot().get_legend().get_texts()]
    assert legend[0] == f"Right: {sum(near[:32])}"


def test_a_table_without_distances_is_refused(fit):
    with pytest.raises(pr.InputError, match="holds no distance"):
        fit.with_distances({"i": [1, 2], "j": [9, 12], "distance": [None, None]})


def test_a_doubtful_numbering_is_refused(fit):
    with pytest.raises(pr.InputError, match="not numbered as the model is"):
        fit.with_distances(pairs().drop("r1", "r2"))
    slipped = (
        pairs().drop("c1", "c2").with_columns(pl.col(x) + (pl.col(x) > 25) for x in ("r1", "r2"))
    )
    with pytest.raises(pr.InputError, match="not numbered as the model is"):
        fit.with_distances(slipped)
    with pytest.raises(pr.InputError, match="Name them i, j and distance"):
        fit.with_distances(pairs().drop("a", "b"))


@pytest.mark.parametrize("kind", ["pdb", "cif"])
def test_a_structure_is_matched_by_its_sequence(fit, tmp_path, kind):
    from Bio import PDB
    from Bio.SeqUtils import seq3

    kept, lines = [k for k in range(32) if k not in (0, 14, 15)], []
    for chain, letters in (("A", "P" * 32), ("B", SEQUENCE)):
        for k in kept:
            atoms = {"CA": PLACES[k]} if letters[k] == "G" else {"CA": (0, 0, k), "CB": PLACES[k]}
            for name, (x, y, z) in atoms.items():
                where = f"{seq3(letters[k]).upper()} {chain}{k + 201:4}    {x:8.3f}{y:8.3f}{z:8.3f}"
                lines.append(f"ATOM  {len(lines) + 1:5}  {name}  {where}  1.00  0.00           C")
    (path := tmp_path / "structure").write_text("\n".join(lines))
    if kind == "cif":
        (writer := PDB.MMCIFIO()).set_structure(PDB.PDBParser().get_structure("s", path))
        writer.save(str(path))
    judged = fit.with_distances(pr.io.read_distances(path))
    expected = np.full((32, 32), np.nan)
    expected[np.ix_(kept, kept)] = APART[np.ix_(kept, kept)]
    np.testing.assert_allclose(judged.distances, expected, atol=1e-4)
    assert "chain B, which aligns with 29 of 32" in judged.notes[-1]
    with pytest.raises(pr.InputError, match="by chance"):
        fit.with_distances(pr.io.read_distances(path, chain="A"))
    with pytest.raises(pr.InputError, match="no chain Z"):
        pr.io.read_distances(path, chain="Z")


def test_a_scan_keeps_its_columns_and_is_correlated(fit, cli, tmp_path):
    pr.save(fit, tmp_path / "fit")
    scan = "well,mutant,effect,reads\n007,M11A,0.5,3\n008,K12C,0.5,\n009,T13*,0.1,5\n010,A14W,2,1\n"
    (tmp_path / "scan.csv").write_text(scan + "011,Y15F,-1,4\n")
    status, out, _ = cli(
        "mutations", tmp_path / "fit", "wt", "--list", tmp_path / "scan.csv", "--json"
    )
    rows, found = json.loads(out)["effects"], json.loads(out)["correlations"]
    assert status == 0
    assert [row["well"] for row in rows] == [None, "007", "008", "009", "010", "011"]
    assert [row["reads"] for row in rows] == [None, 3, None, 5, 1, 4]
    expected = stats.spearmanr([rows[k]["effect"] for k in (1, 2, 4, 5)], [0.5, 0.5, 2, -1])[0]
    assert {"column": "scan_effect", "n": 4, "spearman": pytest.approx(expected)} in found


def test_tem_1(data):
    rows = pr.read_alignment(data / "fields/BLAT_ECOLX.a2m.gz", focus="BLAT_ECOLX")
    scan = pr.io.read_scan(data / "fields/BLAT_scan.csv")
    effects = pr.fit(pr.models.Potts(), rows).mutation_effects(scan=scan)
    assert effects.correlations[0]["spearman"] >= 0.69
