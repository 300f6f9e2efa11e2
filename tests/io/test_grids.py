import json
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
import tifffile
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


def esri(cells, path, code=-9999):
    rows, columns = cells.shape
    header = (
        f"ncols {columns}\nnrows {rows}\nxllcorner 0\nyllcorner 0\ncellsize 30\nNODATA_value {code}"
    )
    np.savetxt(path, np.nan_to_num(cells, nan=code), "%g", header=header, comments="")


WRITERS = {
    "esri.asc": esri,
    "grey.tif": lambda g, path: picture(g, "L").save(path),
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


@pytest.mark.parametrize("name", ["spins.npy", "L.png", "grey.tif", "esri.asc"])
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


def test_no_header_is_accepted_and_believed(cli, grid, tmp_path):
    np.savetxt(tmp_path / "grid.csv", grid, "%d", ",")
    expected = pr.fit(pr.models.Lattice(), grid).estimate
    np.testing.assert_allclose(estimates(cli, tmp_path / "grid.csv", "--no-header"), expected)
    (tmp_path / "counting.csv").write_text("0,1,2,3\n1,1,0,2\n3,2,2,0\n")
    assert pr.io.read_sites(tmp_path / "counting.csv", header=False).values.shape == (3, 4)


def test_states_that_differ_only_in_case_stay_apart(cli, tmp_path):
    codes = np.random.default_rng(0).integers(3, size=(20, 25))
    np.savetxt(tmp_path / "genes.csv", np.array(["AA", "Aa", "aa"])[codes], "%s", ",")
    expected = pr.fit(pr.models.Lattice(), codes).estimate
    np.testing.assert_allclose(estimates(cli, tmp_path / "genes.csv"), expected)


@pytest.fixture(scope="module")
def height(grid):
    heights = np.random.default_rng(1).integers(400, size=grid.shape) + 40.0 * grid
    heights[:, -3:] = np.nan
    return heights


def tiff(cells, path, tags=None, **options):
    Image.fromarray(cells).save(path, "TIFF", tiffinfo=tags or {}, **options)


def sixteen_bits(cells, path):
    Image.fromarray(np.nan_to_num(cells, nan=999).astype("u2")).save(path, "PNG", transparency=999)


def wrapped(cells, path):
    values = "\r\n".join(f"{x:.1f}".replace(".", ",") for x in np.nan_to_num(cells, nan=-9999).flat)
    path.write_text(f"\ufeffNCOLS\t25\r\nNROWS\t20\r\n{values}")


def grass(cells, path):
    body = "\n".join(" ".join(map(str, row)) for row in cells).replace("nan", "*")
    path.write_text(f"north: 600\nsouth: 0\neast: 750\nwest: 0\nrows: 20\ncols: 25\n{body}\n")


LEAST = np.finfo("f4").min
WITH_GAPS = {
    "esri": esri,
    "esri with its own code": lambda x, path: esri(x, path, code=-1),
    "esri in one column": wrapped,
    "grass": grass,
    "png": sixteen_bits,
    "tiff of floats": lambda x, path: tiff(
        np.nan_to_num(x, nan=LEAST).astype("f4"), path, {42113: "-3.4e+38"}, compression="tiff_lzw"
    ),
    "tiff of integers": lambda x, path: tiff(
        np.nan_to_num(x, nan=-1).astype("i4"), path, {42113: "-1"}
    ),
    "tiff with nan": lambda x, path: tiff(x.astype("f4"), path, {42113: "nan"}),
}


@pytest.mark.parametrize("kind", WITH_GAPS)
def test_a_files_own_code_for_no_data_is_missing(cli, grid, height, tmp_path, kind):
    esri(grid, tmp_path / "present.asc")
    WITH_GAPS[kind](height, tmp_path / "height")
    expected = pr.fit(pr.models.Lattice(), pr.models.Sites(grid, {"height": height}))
    sites = pr.io.read_sites(tmp_path / "present.asc", covariates=[tmp_path / "height"])
    assert pr.fit(pr.models.Lattice(), sites).dropped == expected.dropped == 4 * len(grid)
    found = estimates(cli, tmp_path / "present.asc", "--covariate", tmp_path / "height")
    np.testing.assert_allclose(found, expected.estimate)


def white_first(cells, path):
    image = Image.fromarray(cells.astype(np.uint8))
    image.putpalette([255, 255, 255, 0, 0, 0])
    image.save(path, "PNG")


MASKS = {
    "palette": white_first,
    "esri": lambda inside, path: esri(np.where(inside, 1, np.nan), path),
    # Pillow inverts what it writes with white as zero, so the file holds ``inside``.
    "white is zero": lambda inside, path: tiff(~inside, path, {262: 0}),
}


@pytest.mark.parametrize("kind", MASKS)
def test_a_mask_is_its_stored_values(cli, grid, tmp_path, kind):
    inside = np.indices(grid.shape).sum(axis=0) > 12
    np.save(tmp_path / "z.npy", grid)
    MASKS[kind](inside, tmp_path / "mask")
    expected = pr.fit(pr.models.Lattice(), pr.models.Sites(grid, mask=inside)).estimate
    found = estimates(cli, tmp_path / "z.npy", "--mask", tmp_path / "mask")
    np.testing.assert_allclose(found, expected)


def test_a_palette_is_named_in_a_note(grid, tmp_path):
    white_first(grid, tmp_path / "z.png")
    sites = pr.io.read_sites(tmp_path / "z.png")
    np.testing.assert_array_equal(sites.values, grid)
    assert "0 is #ffffff" in sites.notes[0]


def test_grids_that_would_be_misread_are_refused(grid, tmp_path):
    path, other = tmp_path / "a.asc", tmp_path / "b.asc"
    esri(grid, path)
    text = path.read_text()
    for spoilt, words in [
        (text[:-4], "holds 498 values"),
        (text[:-2] + "x\n", "number 500 is 'x'"),
        (text.replace("xllcorner 0", "xllcorner 300"), "same ground"),
    ]:
        other.write_text(spoilt)
        with pytest.raises(pr.InputError, match=words):
            pr.io.read_sites(path, covariates=[other])
    layer = picture(grid, "L")
    layer.save(tmp_path / "stack.tif", save_all=True, append_images=[layer])
    with pytest.raises(pr.InputError, match="several images"):
        pr.io.read_sites(tmp_path / "stack.tif")


CENTRES = (1, 1, 0, 1, 1025, 0, 1, 2)  # The GeoTIFF keys of PixelIsPoint.


@pytest.mark.parametrize(
    ("tags", "same"),
    [
        ({33550: (30, 30, 0), 33922: (0, 0, 0, 0, 600, 0)}, True),
        ({33550: (30, 30, 0), 33922: (5, 10, 0, 150, 300, 0)}, True),
        ({33550: (30, 30, 0), 33922: (0, 0, 0, 15, 585, 0), 34735: CENTRES}, True),
        ({34264: (30, 0, 0, 0, 0, -30, 0, 600, 0, 0, 0, 0, 0, 0, 0, 1)}, True),
        ({33550: (30, 30, 0), 33922: (0, 0, 0, 30, 600, 0)}, False),
        ({33550: (30, 31, 0), 33922: (0, 0, 0, 0, 600, 0)}, False),
        ({33550: (30, 30, 0), 33922: (0, 0, 0, 0, 600, 0), 34735: CENTRES}, False),
        ({34264: (30, 0, 0, 0, 0, 30, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1)}, False),  # South is up.
    ],
)
def test_a_geotiff_must_cover_the_same_ground(grid, tmp_path, tags, same):
    esri(grid, tmp_path / "a.asc")
    np.save(tmp_path / "z.npy", grid)
    picture(grid, "L").save(tmp_path / "b.tif", tiffinfo=tags)
    for states, others in (("a.asc", ["b.tif"]), ("z.npy", ["a.asc", "b.tif"])):
        files = {"path": tmp_path / states, "covariates": [tmp_path / x for x in others]}
        if same:
            np.testing.assert_array_equal(pr.io.read_sites(**files).covariates["b"], 255 * grid)
        else:
            with pytest.raises(pr.InputError, match=r"b.tif.*same ground.*\(0, 600\) to \(750, 0"):
                pr.io.read_sites(**files)


def test_an_undeclared_code_is_noted_and_the_advice_works(cli, grid, height, tmp_path):
    np.save(tmp_path / "z.npy", grid)
    np.save(tmp_path / "height.npy", np.nan_to_num(height, nan=-9999))
    files = tmp_path / "z.npy", "--covariate", tmp_path / "height.npy"
    assert "--na height=-9999" in cli("fit", "lattice", *files)[2]
    expected = pr.fit(pr.models.Lattice(), pr.models.Sites(grid, {"height": height})).estimate
    np.testing.assert_allclose(estimates(cli, *files, "--na", "height=-9999"), expected)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("planar", [1, 2])
@pytest.mark.parametrize("kind", ["u1", "i2", "u2", "i4", "u4", "f4", "f8"])
def test_a_big_endian_tiff(tmp_path, kind, planar, compressed):
    """The file is written byte by byte, so that no library stands on both sides."""
    cells = np.array([[1, 2, 3], [100, 0, -5]]).astype(">" + kind)
    strip = zlib.compress(cells.tobytes()) if compressed else cells.tobytes()
    tags = {256: 3, 257: 2, 258: 8 * cells.itemsize, 259: 8 if compressed else 1, 262: 1, 273: 8}
    tags |= {278: 2, 279: len(strip), 284: planar, 339: 1 + "uif".index(kind[0])}
    entries = b"".join(struct.pack(">HHIHxx", tag, 3, 1, value) for tag, value in tags.items())
    directory = struct.pack(">H", len(tags)) + entries + bytes(4)
    content = b"MM\0*" + struct.pack(">I", 8 + len(strip)) + strip + directory
    (path := tmp_path / "a.tif").write_bytes(content)
    assert np.array_equal(pr.io.read_sites(path).values, cells)


def test_a_tiffs_absent_tiles_and_mask_are_missing(tmp_path):
    cells = np.random.default_rng(0).integers(0, 2, (32, 32), np.uint8)
    tiles = iter([cells[:16, :16], None, cells[16:, :16], cells[16:, 16:]])
    nodata = [(42113, "s", 0, "255")]
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        file.write(
            tiles, shape=(32, 32), dtype="u1", tile=(16, 16), extratags=nodata, compression="zlib"
        )
        file.write(np.indices((32, 32))[0] < 31, subfiletype=4, photometric="mask")
    clean = cells.astype(float)
    clean[:16, 16:] = clean[31] = np.nan
    found, expected = (pr.fit(pr.models.Lattice(), x) for x in (pr.io.read_sites(path), clean))
    assert (found.n, found.estimate) == (expected.n, pytest.approx(expected.estimate))


@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_a_tiff_in_colour_and_one_of_several_bands(tmp_path, planar):
    bands = np.array([[[255, 0, 0], [0, 0, 255]], [[0, 0, 255], [0, 0, 255]]], np.uint8)
    bands = bands if planar == "contig" else bands.transpose(2, 0, 1)
    tifffile.imwrite(path := tmp_path / "a.tif", bands, photometric="rgb", planarconfig=planar)
    assert pr.io.read_sites(path).values.tolist() == [["#ff0000", "#0000ff"], ["#0000ff"] * 2]
    tifffile.imwrite(path, bands, photometric="minisblack", planarconfig=planar)
    with pytest.raises(pr.InputError, match="several bands"):
        pr.io.read_sites(path)


@pytest.mark.parametrize("compression", [None, "zlib", "lzma", "lzw"])
def test_a_tiff_that_is_cut_short_is_refused(grid, tmp_path, compression):
    tifffile.imwrite(path := tmp_path / "a.tif", grid.astype("f4"), compression=compression)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(pr.InputError, match="damaged"):
        pr.io.read_sites(path)
