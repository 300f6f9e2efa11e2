import dataclasses
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import propriety as pr

ROWS = {
    "a": [0, 0, 1, 1, 0, 1, 1, 0, 1, 0, 1, 0],
    "b": [0, 1, 0, 1, 0, 1, 1, 1, 0, 0, 1, 0],
    "kind": list("uvwuvwwuvwuv"),
    "y": [0, 3, 1, 4, 2, 2, 5, 1, 0, 1, 3, 2],
}
IMAGE = np.array([[0, 0, 1, 1], [0, 1, 1, 0], [1, 0, 1, 1], [0, 0, 0, 1]])
SEQUENCES = ["ACGU", "AC-U", "GCGU", "GUGA"]
FITS = {
    "ising": (pr.models.Ising(["a", "b"]), ROWS, pr.rules.beta(2, 3)),
    "selected": (pr.models.Ising(["a", "b"], select="ebic"), ROWS, None),
    "categorical": (pr.models.CategoricalNetwork(["a", "kind"], graph=[]), ROWS, pr.rules.brier),
    "counts": (pr.models.Counts("y ~ scale(a) + kind", "com-poisson"), ROWS, None),
    "lattice": (pr.models.Lattice(), IMAGE, pr.rules.log + 2 * pr.rules.spherical),
    "potts": (pr.models.Potts(), SEQUENCES, None),
}


def fitted(name):
    return pr.fit(*FITS[name])


def assert_same(a, b):
    assert type(a) is type(b) or isinstance(a, np.generic)
    if dataclasses.is_dataclass(a):
        for field in dataclasses.fields(a):
            if field.init:
                assert_same(getattr(a, field.name), getattr(b, field.name))
    elif isinstance(a, dict):
        assert_same(list(a.items()), list(b.items()))
    elif isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(a, b)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit"
    pr.save(fitted("counts"), path)
    return path


@pytest.mark.parametrize("name", FITS)
def test_a_fit_comes_back_whole(name, tmp_path):
    fit = fitted(name)
    pr.save(fit, tmp_path / "fit")
    back = pr.load(tmp_path / "fit")
    assert_same(fit, back)
    assert repr(back) == repr(fit)
    np.testing.assert_array_equal(back.score(FITS[name][1]), fit.score(FITS[name][1]))


def test_a_users_function_is_refused_and_the_old_file_kept(tmp_path):
    (tmp_path / "fit").write_text("old")
    rule = pr.rules.from_entropy(lambda p: 1 - p @ p, lambda p: -2 * p)
    with pytest.raises(pr.InputError, match="hold no code"):
        pr.save(pr.fit(pr.models.Ising(["a", "b"]), ROWS, rule), tmp_path / "fit")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_every_truncation_is_refused(saved, tmp_path):
    whole = saved.read_bytes()
    for length in range(0, len(whole), 37):
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.raises(pr.InputError, match="cut short"):
            pr.load(tmp_path / "cut")


def rewritten(saved, change, compression=zipfile.ZIP_STORED):
    path = saved.with_name("changed")
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(path, "w", compression) as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, json.dumps(change(json.loads(content))) if "." in name else content)
    return path


def test_foreign_files_are_refused(saved, tmp_path):
    np.savez(tmp_path / "other.npz", x=[1])
    with pytest.raises(pr.InputError, match="another program"):
        pr.load(tmp_path / "other.npz")
    with pytest.raises(pr.InputError, match="another program"):
        pr.load(rewritten(saved, lambda header: header, zipfile.ZIP_DEFLATED))
    with pytest.raises(pr.InputError, match="another program"):
        pr.load(rewritten(saved, lambda h: h | {"value": {"type": "Popen", "fields": {}}}))
    with pytest.raises(pr.InputError, match="Upgrade"):
        pr.load(rewritten(saved, lambda header: header | {"version": 3}))


@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=4))
def test_damage_is_refused_or_harmless(saved, changes):
    damaged = bytearray(saved.read_bytes())
    for place, byte in changes:
        damaged[place % len(damaged)] = byte
    saved.with_name("damaged").write_bytes(damaged)
    try:
        back = pr.load(saved.with_name("damaged"))
    except pr.InputError:
        return
    assert_same(pr.load(saved), back)


ANYTHING = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["", "0", "array", "Beta", "|O"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["type", "items"]), inner),
    max_leaves=4,
)


@given(st.data())
def test_any_header_gives_a_value_or_our_error(saved, data):
    def change(node):
        if not isinstance(node, dict | list) or not node or data.draw(st.integers(0, 9)) == 9:
            return data.draw(ANYTHING)
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        node[key] = change(node[key])
        return node

    try:
        back = pr.load(rewritten(saved, lambda header: header | {"value": change(header["value"])}))
    except pr.InputError:
        return
    assert dataclasses.is_dataclass(back)
