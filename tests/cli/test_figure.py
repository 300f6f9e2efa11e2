"""``--figure``, which every command shares."""

from xml.etree import ElementTree

import pytest

import propriety as pr


@pytest.mark.parametrize(("kind", "start"), [("pdf", b"%PDF"), ("PNG", b"\x89PNG")])
def test_the_name_chooses_the_format(cli, tmp_path, kind, start):
    assert cli("rule", "brier", "--figure", tmp_path / f"out.{kind}")[0] == 0
    assert (tmp_path / f"out.{kind}").read_bytes().startswith(start)


def test_an_svg_keeps_names_as_text_and_is_the_same_each_time(tmp_path):
    found = pr.murphy([1, 0, 1], {"<b>$a$": [0.6, 0.3, 0.9]})
    for name in "ab":
        pr.report.write_figure(found, tmp_path / f"{name}.svg")
    assert (tmp_path / "a.svg").read_bytes() == (tmp_path / "b.svg").read_bytes()
    assert "<b>$a$" in ElementTree.parse(tmp_path / "a.svg").getroot().itertext()


def test_an_unknown_format_is_refused_before_the_work(cli, tmp_path):
    status, _, error = cli("score", "absent.csv", "--outcome", "y", "--figure", tmp_path / "a.jpg")
    assert status == 2
    assert ".svg, .pdf or .png" in error
    assert not list(tmp_path.iterdir())
