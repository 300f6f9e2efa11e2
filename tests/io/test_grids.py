import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import propriety as pr


@pytest.fixture(scope="module")
def grid():
    return np.random.default_rng(0).integers(2, size=(20, 25))


def estimates(cli, *args):
    status, out, err = cli("fit", "lattice", *args, "--json")
    assert status == 0, err
    return [row["estimate"] for row in json.loads(out)["parameters"]]


def picture(grid, mode):
    return Image.fromarray((255 * grid).astype(np.uint8)).convert(mode)


WRITERS = {
    "plain.csv": lambda g, path: np.savetxt(path, g, "%d", ","),
    "spaces.txt": lambda g, path: np.savetxt(path, g),
    "pandas.csv": lambda g, path: pd.DataFrame(g).to_csv(path),
    "header.csv": lambda g, path: pd.DataFrame(g == 1).add_prefix("V").to_csv(path, index=False),
    "sheet.xlsx": lambda g, path: pd.DataFrame(g).to_excel(path, index=False, header=False),
    "spins.npy": lambda g, path: np.save(path, 2.0 * g - 1),
    **{
        f"{mode}.png": lambda g, path, mode=mode: picture(g, mode).save(path)
        for mode in ("1", "L", "P", "RGBA")
    },
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_arrays_fit(cli, grid, tmp_path, name):
    WRITERS[name](grid, tmp_path / name)
    expected = pr.fit(pr.models.Lattice(), grid).estimate
    np.testing.assert_allclose(estimates(cli, tmp_path / name), expected)


def test_a_table_of_sites_with_edges_matches_grids(cli, grid, tmp_path):
    x = np.random.default_rng(0).normal(size=grid.shape)
    ids = np.char.add("s", np.arange(grid.size).astype(str)).reshape(grid.shape)
    sites = pd.DataFrame({"site": ids.ravel(), "ill": grid.ravel(), "x": x.ravel()})
    sites.sample(frac=1, random_state=0).to_csv(tmp_path / "sites.csv", index=False)
    ends = {
        "from": np.r_[ids[1:].ravel(), ids[:, 1:].ravel()],
        "to": np.r_[ids[:-1].ravel(), ids[:, :-1].ravel()],
    }
    pd.DataFrame(ends).to_csv(tmp_path / "edges.csv", index=False)
    np.save(tmp_path / "z.npy", grid)
    np.savetxt(tmp_path / "x.csv", x, delimiter=",")
    graph = ["--edges", tmp_path / "edges.csv", "--id", "site", "--outcome", "ill"]
    np.testing.assert_allclose(
        estimates(cli, tmp_path / "sites.csv", *graph, "--covariate", "x"),
        estimates(cli, tmp_path / "z.npy", "--covariate", tmp_path / "x.csv"),
    )


@pytest.mark.parametrize("name", ["spins.npy", "L.png"])
def test_a_truncated_file_is_refused(cli, grid, tmp_path, name):
    path = tmp_path / name
    WRITERS[name](grid, path)
    path.write_bytes(path.read_bytes()[:70])
    status, _, err = cli("fit", "lattice", path)
    assert status == 2
    assert name in err


def test_a_number_is_one_state_beside_words(tmp_path):
    (tmp_path / "grid.csv").write_text("0,1,1,0\nx,0,1,1\n1,1,0,0\n0,1,0,1\n1,0,0,1\n")
    assert set(pr.io.read_sites(tmp_path / "grid.csv").values.flat) == {"0", "1", "x"}


def test_a_table_with_coordinates_is_laid_out_as_a_masked_grid(cli, grid, tmp_path):
    i, j = np.indices(grid.shape)
    soil, inside = np.where(i < 8, "clay", "sand"), (j != 7) & (i + j > 3)
    columns = {"north": 5e6 + 250 * i, "east": (j / 3).round(2), "ill": grid, "soil": soil}
    sites = pd.DataFrame({name: cells[inside] for name, cells in columns.items()})
    sites.sample(frac=1, random_state=0).to_csv(tmp_path / "sites.csv", index=False)
    options = ["--outcome", "ill", "--coordinates", "north,east", "--coupling", "direction"]
    expected = pr.models.Sites(grid, {"sand": i >= 8}, inside)
    np.testing.assert_allclose(
        estimates(cli, tmp_path / "sites.csv", *options, "--covariate", "soil"),
        pr.fit(pr.models.Lattice(coupling="direction"), expected).estimate,
    )


@pytest.mark.parametrize(
    ("east", "words"),
    [([0, 1, 1], "share a place"), ([0, 1, 2.5], "evenly"), ([0, 1, None], "a coordinate")],
)
def test_coordinates_that_make_no_grid_are_refused(east, words):
    with pytest.raises(pr.InputError, match=words):
        pr.models.Sites.from_table({"y": [1, 1, 1], "x": east, "z": [0, 1, 0]}, "z", ["y", "x"])


def test_a_table_of_sites_is_not_fitted_as_an_image(cli, grid, tmp_path):
    i, j = np.indices((8, 8)).reshape(2, -1)
    pd.DataFrame({"row": i, "col": j, "ill": grid[i, j]}).to_csv(tmp_path / "a.csv", index=False)
    status, _, err = cli("fit", "lattice", tmp_path / "a.csv")
    assert status == 2
    assert "--coordinates" in err
