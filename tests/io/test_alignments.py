import bz2
import gzip
import io
import json
import lzma
import random
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest

import propriety as pr
from propriety.models import Alignment

PROTEIN = "-ACDEFGHIKLMNPQRSTVWY"


@pytest.fixture
def read(tmp_path):
    def reading(text, **options):
        path = tmp_path / "rows"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return pr.read_alignment(path, **options)

    return reading


def xz(data):
    return lzma.compress(data, preset=0)


def zipped(data):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("family.aln"), data)
    return packed.getvalue()


def written(rng, rows, form):
    """The rows in one format, with random inserts; and the first row as it was written."""
    sites = len(rows[0])
    inserts = [
        ["".join(rng.choices("acg", k=rng.choice([0, 0, 0, 1, 3]))) for _ in range(sites + 1)]
        for _ in rows
    ]
    widths = [max(map(len, column)) for column in zip(*inserts, strict=True)]
    if form in ("a2m", "stockholm"):
        inserts = [[x.ljust(w, ".") for x, w in zip(row, widths, strict=True)] for row in inserts]
    if form in ("a2m", "a3m", "stockholm"):
        rows = [
            "".join(x + letter for x, letter in zip(extra, [*row, ""], strict=True))
            for extra, row in zip(inserts, rows, strict=True)
        ]
    if form == "rfam":
        rows = [row.replace("-", ".") for row in rows]
    names, wrap = [f"s{k}/11-99" for k in range(len(rows))], rng.choice([3, 7, 1000])
    if form == "bare":
        lines = rows
    elif form in ("stockholm", "rfam"):
        lines = ["# STOCKHOLM 1.0", "#=GF ID made up"]
        for start in range(0, len(rows[0]), wrap):
            lines += [f"{n}   {r[start : start + wrap]}" for n, r in zip(names, rows, strict=True)]
            lines += ["#=GC SS_cons <<..>>", ""]
        lines.append("//")
    else:
        lines = []
        for name, row in zip(names, rows, strict=True):
            lines += [f">{name} é", *(row[k : k + wrap] for k in range(0, len(row), wrap))]
    end = rng.choice(["\n", "\r\n", "\r", " \n\n"])
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    data = (end.join(lines) + rng.choice(["", end])).encode(encoding)
    return rng.choice([bytes, gzip.compress, bz2.compress, xz, zipped])(data), rows[0]


@pytest.mark.parametrize("form", ["fasta", "a2m", "a3m", "stockholm", "rfam", "bare"])
def test_every_format_gives_back_the_rows_and_the_focus_numbering(read, form):
    rng = random.Random(form)
    for _ in range(40):
        alphabet, mark = rng.choice([(PROTEIN, "EF"), ("-ACGU", "UU"), ("-ACGT", "TT")])
        sites = rng.randint(0, 12)
        rows = ["".join(rng.choices(alphabet, k=sites)) + mark for _ in range(rng.randint(1, 6))]
        data, first = written(rng, rows, form)
        whole = read(data)
        assert (whole.sequences, whole.alphabet) == (rows, alphabet)
        assert whole.positions.tolist() == list(range(1, sites + 3))

        focused = read(data, focus="1" if form == "bare" else "s0")
        kept = [k for k, letter in enumerate(rows[0]) if letter != "-"]
        assert focused.sequences == ["".join(row[k] for k in kept) for row in rows]
        residues = enumerate(filter(str.isalpha, first), 1 if form == "bare" else 11)
        assert focused.positions.tolist() == [k for k, letter in residues if letter.isupper()]


def test_damaged_files_are_read_or_refused_but_never_crash(read):
    rng, refused = random.Random(0), 0
    for _ in range(400):
        form = rng.choice(["fasta", "a2m", "a3m", "stockholm", "bare"])
        data = bytearray(written(rng, ["ACGU-A", "AC-UUA", "GCGUUA"], form)[0])
        at = rng.randrange(len(data))
        data[at : at + rng.choice([0, 1, 1000])] = rng.choice([b"", b">", b"\n", rng.randbytes(1)])
        try:
            found = read(bytes(data), focus=rng.choice([None, "s0"]))
        except pr.InputError:
            refused += 1
        else:
            assert found.letters.shape == (len(found.names), len(found.positions))
    assert 100 < refused < 390


@pytest.mark.parametrize("gap", "-.")
def test_a_small_rna_alignment(read, gap):
    found = read(f"ACGU\nAC{gap}U\nGCGU\n")
    assert (found.alphabet, found.sequences) == ("-ACGU", ["ACGU", "AC-U", "GCGU"])


@pytest.mark.parametrize("other", ["ACGU..", "ACGU", "ACGUAC", "ACGU--", "ACGUgg"])
def test_lower_case_in_the_focus_row_is_no_site(read, other):
    assert read(f">f\nACGUac\n>g\n{other}\n", focus="f").sequences == ["ACGU", "ACGU"]


@pytest.mark.parametrize(
    ("text", "options", "alphabet", "rows"),
    [
        ("acgt\nac-t\n", {}, "-ACGT", ["ACGT", "AC-T"]),
        ("ACGU\nUUGT\n", {}, "-ACGU", ["ACGU", "UUGU"]),
        ("ACGT\n", {"alphabet": "RNA"}, "-ACGU", ["ACGU"]),
        ("ACGT\n", {"alphabet": "protein"}, PROTEIN, ["ACGT"]),
        ("0120\n1101\n", {}, "012", ["0120", "1101"]),
        ("_*^*\n^^_*\n", {"alphabet": "_*^"}, "_*^", ["_*^*", "^^_*"]),
        ("aBb\nb-a\n", {"alphabet": "abB"}, "-abB", ["aBb", "b-a"]),
        ("#3\t1\n>ss_pred\nCCH\n>a\nMKL*\n>b\nM-L*\n\0", {}, PROTEIN, ["MKL", "M-L"]),
    ],
)
def test_alphabets_and_dialects(read, text, options, alphabet, rows):
    found = read(text, **options)
    assert (found.alphabet, found.sequences) == (alphabet, rows)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no sequences"),
        (">a\nACGU\n>b\nACG\n>c\nACGU\n", {}, r"row 2 \(b\) on line 3 has 3 columns"),
        (">a\nACGU\n>b\n", {}, "has 0 columns"),
        ("a,b\n1,0\n", {}, "','"),
        ("name ACGU\n", {}, "The formats are"),
        ("CLUSTAL W\n\na ACGU\nb AC\n", {}, "starts as a Clustal"),
        ("#NEXUS\nbegin trees;\nend;\n", {}, "starts as a Nexus"),
        ("2 9\na  ACGU\nb  ACGU\n", {}, "starts as a PHYLIP"),
        ("# STOCKHOLM 1.0\na ACGU\n", {}, "cut short"),
        ("# STOCKHOLM 1.0\na ACGU\n//\n# STOCKHOLM 1.0\n", {}, "one alignment"),
        (gzip.compress(b"ACGU\n" * 50, mtime=0)[:-9], {}, "damaged or cut short"),
        (b"BAM\x01\0\0", {}, "a BAM file, not an alignment"),
        (b"%PDF-1.7\n", {}, "a PDF document"),
        ("--\n--\n", {}, "nothing but gaps"),
        ("MKLE\n", {"alphabet": "rna"}, "Only 0%"),
        ("ACGU\n", {"alphabet": "AAC"}, "different"),
        (">DYR_ECOLI/1-4\nACGU\n", {"focus": "DYR_ECOLO"}, "Did you mean DYR_ECOLI"),
        (">ab\nACGU\n>ac\nACGU\n", {"focus": "a"}, "could be ab and ac"),
        (">a\n--\n>b\nAC\n", {"focus": "a"}, "No sites"),
    ],
)
def test_refusals(read, text, options, message):
    with pytest.raises(pr.InputError, match=message):
        read(text, **options)


def test_sequences_in_memory():
    rows = ["ACGU", "AC-U"]
    letters = np.array([list(row) for row in rows])
    frames = pd.DataFrame(letters), pd.DataFrame({"sequence": rows})
    for data in (rows, np.array(rows), dict(enumerate(rows)), pd.Series(rows), letters, *frames):
        assert Alignment.of(data).sequences == rows
    digits = np.array([[0, 2], [1, 0]])
    for data in (digits, pd.DataFrame(digits), pd.DataFrame(["02", "10"]), pr.io.Table.of(digits)):
        assert Alignment.of(data).sequences == ["02", "10"]
    for bad in ("rows.fasta", [[0, 12]], np.ones((2, 2)), [None]):
        with pytest.raises(pr.InputError):
            Alignment.of(bad)


def test_arrays_of_bytes():
    rows = ["ACGU", "AC-U"]
    for data in (np.array(rows, "S"), np.array([list(row) for row in rows], "S1")):
        assert Alignment.of(data).sequences == rows


def test_mmseqs_searches_are_joined_only_if_they_share_a_query(read):
    first = "#3\t1\n>101\nMKL\n>a\t9\nMeEL\n\0"
    found = read(first + ">101\nMKL\n>b\n-KL\n\0", focus=101)
    assert (found.sequences, found.focus) == (["MKL", "MEL", "MKL", "-KL"], 0)
    with pytest.raises(pr.InputError, match="alignments to 101 and 102"):
        read(first + ">102\nWEF\n\0")
    with pytest.raises(pr.InputError, match="on line 10"):
        read(first + ">102\nWEF\n>c\nWEF\n>d\nWE\n\0", focus=102)
    with pytest.raises(pr.InputError, match="not plain"):
        read(">a\nMK\0L\n")


def test_the_focus_may_be_the_last_part_of_a_name_with_a_range(read):
    found = read(">a\nMEL\n>sp|P0ABQ4|DYR_ECOLI/5-7\nMKL\n", focus="DYR_ECOLI")
    assert (found.focus, found.positions.tolist()) == (1, [5, 6, 7])


def test_the_consensus_of_hh_suite_is_no_sequence_unless_it_is_the_focus(read):
    text = ">ss_pred\nCCCC\n>q_consensus\nxcGU\n>q\nACGU\n>r\nAC-U\n"
    found = read(text, focus="q")
    assert (found.sequences, found.focus) == (["ACGU", "AC-U"], 0)
    assert "q_consensus" in found.notes[0]
    assert len(read(text.replace("xc", "AC"), focus="q_consensus")) == 3


def test_mutations_takes_the_options_that_the_reader_advises(cli, tmp_path):
    model, path = tmp_path / "model", tmp_path / "scan.txt"
    pr.save(pr.fit(pr.models.Potts(), ["ACGU", "ACGU", "GCGA"]), model)
    path.write_text("mutant:fitness\nA1G:1\n")
    status, out, _ = cli("mutations", model, "--list", path, "--delimiter", ":")
    assert status == 0
    assert out.split()[-3:] == [*cli("mutations", model, "A1G")[1].split()[-2:], "1"]


def test_lists_of_mutants(tmp_path):
    mutants, path = ["M1A", "K2A,L3V"], tmp_path / "list"
    for text in (
        "M1A\nK2A,L3V\n",
        'Variants\n"M1A"\nK2A,L3V\n',
        "# A scan\nmutation_type\tMutation\nx\tM1A\nx\tK2A,L3V\n",
        'Scan,\nmutant,fitness\nM1A,1\n,0\n"K2A,L3V",2\n',
        '"Mutant","fitness"\n"M1A",1\n"K2A,L3V",2\n',
    ):
        path.write_text(text)
        assert pr.io.read_mutants(path) == mutants
    pl.DataFrame({"mutant": mutants}).write_parquet(tmp_path / "scan.parquet")
    assert pr.io.read_mutants(tmp_path / "scan.parquet") == mutants
    path.write_text("mutant\n")
    with pytest.raises(pr.InputError, match="no mutants"):
        pr.io.read_mutants(path)


def test_the_focus_chooses_among_queries(cli, read, tmp_path):
    text = ">101\nMKLE\n>a\nMELE\n\0>102\nWEF\n>b\nW-F\n\0>101\nMKLE\n>c\n-KLE\n\0"
    assert read(text, focus="102").sequences == ["WEF", "W-F"]
    assert read(text, focus="101").sequences == ["MKLE", "MELE", "MKLE", "-KLE"]
    shown = json.loads(cli("fit", "potts", tmp_path / "rows", "--focus", "102", "--json")[1])
    assert (shown["n"], shown["sites"]) == (2, 3)
    assert "left out any to 101" in shown["notes"][0]
    status, _, err = cli("fit", "potts", tmp_path / "rows", "--focus", "b")
    assert status == 2
    assert "101 and 102" in err


@pytest.mark.parametrize("names", ["q u u", "u q u", "q u u q u u", "u u q q", "q u v q u u v"])
def test_a_repeated_stockholm_name_is_named(cli, read, tmp_path, names):
    text = "".join(f"{name}/1-3 MKL\n" for name in names.split())
    with pytest.raises(pr.InputError, match="u/1-3 is repeated, on lines"):
        read(f"# STOCKHOLM 1.0\n{text}//\n")
    status, _, err = cli("fit", "potts", tmp_path / "rows")
    assert status == 2
    assert "u/1-3 is repeated" in err


PHYLOGENETIC = [
    "CLUSTAL O(1.2.4) multiple sequence alignment\n\n\n"
    "first   ACG- 3\nsecond  ACGU 4\n        *** \n\n"
    "first   UA 5\nsecond  uG 6\n        * \n",
    " 2 6\nfirst ACG-UA\nsecond ACGUUG\n",
    "2 6\nfirst     ACG\nsecond    ACG\n\n-UA\nUUG\n",
    "2 6\nfirst_rowsACG-UA\nsecond rowACGUUG\n",
    "2 6\nfirst     ACG\n-UA\nsecond    ACG\nUUG\n",
    "#NEXUS\nbegin data;\ndimensions ntax=2 nchar=6;\nformat datatype=rna gap=- matchchar=.;\n"
    "matrix\nfirst ACG-UA [a comment]\n'second row' ...U.G\n;\nend;\n",
]


@pytest.mark.parametrize("text", PHYLOGENETIC)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_clustal_phylip_and_nexus(cli, read, tmp_path, text, end):
    assert read(text.replace("\n", end)).sequences == ["ACG-UA", "ACGUUG"]
    shown = json.loads(cli("fit", "potts", tmp_path / "rows", "--focus", "first", "--json")[1])
    assert (shown["n"], shown["sites"]) == (2, 5)


def test_the_extra_is_named_if_it_is_missing(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "Bio.AlignIO", None)
    with pytest.raises(pr.InputError, match="'alignments' extra"):
        read(PHYLOGENETIC[0])


@pytest.mark.parametrize("gaps", ["state", "ignore"])
def test_a_leading_dot_in_an_alphabet_is_the_gap(cli, read, tmp_path, gaps):
    rows = read("ACGU\nAC.U\nGC-U\n", alphabet=".ACGU")
    assert (rows.alphabet, rows.sequences) == ("-ACGU", ["ACGU", "AC-U", "GC-U"])
    command = "fit", "potts", tmp_path / "rows", "--gaps", gaps, "--json"
    assert cli(*command, "--alphabet", ".ACGU") == cli(*command, "--alphabet", "rna")


@pytest.mark.parametrize("gaps", ["state", "ignore"])
@pytest.mark.parametrize("gap", "-.")
def test_a_plmc_model_with_no_focus_starts_from_its_consensus(cli, tmp_path, gaps, gap):
    fit = pr.fit(pr.models.Potts(gaps=gaps), ["AC-U", "AC-U", "GCGU"])
    pr.io.write_plmc_model(fit, path := tmp_path / "plmc.model")
    # As plmc writes it without -f: the focus sequence is all gaps.
    data, at = bytearray(path.read_bytes()), 40 + len(fit.alphabet) + 4 * 3
    data[40 : 40 + len(fit.alphabet)] = fit.alphabet.replace("-", gap).encode()
    data[at : at + 4] = gap.encode() * 4
    path.write_bytes(data)
    field = pr.io.read_potts(path)
    assert (field.reference, field.alphabet) == ("ACGU", fit.alphabet)
    np.testing.assert_allclose(field.log_weight(f"AC{gap}U"), fit.log_weight("AC-U"), atol=1e-5)
    shown = json.loads(cli("mutations", path, "A1G", f"G3{gap}", "--json")[1])
    effects = np.array([row["effect"] for row in shown["effects"]], float)
    np.testing.assert_allclose(effects, fit.mutation_effects(["A1G", "G3-"]).effects, atol=1e-5)
