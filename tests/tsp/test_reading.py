import numpy as np
import pytest

from hybridopt.tsp import read_instance, read_tour, read_tsplib, solve_tsp, write_tour

POINTS = [[0.5, 0.0], [3.5, 0.0], [3.5, 4.0], [0.5, 4.0]]
TSPLIB_TEXT = """NAME : box
TYPE : TSP
DIMENSION : 4
EDGE_WEIGHT_TYPE : EUC_2D
NODE_COORD_SECTION
1 0.5 0
2 3.5 0
3 3.5 4
4 0.5 4
EOF
"""
MATRIX_HEADER = "DIMENSION: 4\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: {}\nEDGE_WEIGHT_SECTION\n"


@pytest.fixture
def write_file(tmp_path):
    def write_text(text, name="cities.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write_text


@pytest.mark.parametrize(
    "text",
    [
        TSPLIB_TEXT.lower(),
        TSPLIB_TEXT.replace("\n", "\r\n\r\n"),
        TSPLIB_TEXT.replace("\n", "\r"),
        TSPLIB_TEXT.replace(" : ", ":").replace(" ", "\t").removesuffix("\nEOF\n"),
        TSPLIB_TEXT.replace("1 0.5 0\n2 3.5 0", "2 3.5e0 0\n1 .5 0"),
        "Four cities\n" + TSPLIB_TEXT,
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_tsplib_variant_gives_same_instance(write_file, text, encoding):
    instance = read_instance(write_file(text, encoding=encoding))
    assert (instance.name, instance.metric, instance.coordinates.tolist()) == ("box", "EUC_2D", POINTS)


@pytest.mark.parametrize(
    ("matrix_format", "numbers"),
    [
        ("FULL_MATRIX", "0 1 2 3 1 0 4\n5 2 4 0 6 3 5 6 0"),
        ("UPPER_ROW", "1 2 3\n4 5\n6"),
        ("LOWER_COL", "1 2 3 4 5 6"),
        ("LOWER_ROW", "1 2 4 3 5 6"),
        ("UPPER_COL", "1 2 4 3 5 6"),
        ("UPPER_DIAG_ROW", "0 1 2 3 0 4 5 0 6 0"),
        ("LOWER_DIAG_COL", "0 1 2 3 0 4 5 0 6 0"),
        ("LOWER_DIAG_ROW", "0 1 0 2 4 0 3 5 6 0"),
        ("UPPER_DIAG_COL", "0 1 0 2 4 0 3 5 6 0"),
    ],
)
def test_matrix_format_is_read(write_file, matrix_format, numbers):
    instance = read_tsplib(write_file(MATRIX_HEADER.format(matrix_format) + numbers))
    assert instance.matrix.tolist() == [[0, 1, 2, 3], [1, 0, 4, 5], [2, 4, 0, 6], [3, 5, 6, 0]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (": TSP", ": ATSP", "line 2: TYPE is 'ATSP'"),
        (": 4", ": four", "line 3: DIMENSION must be"),
        (": 4", ": 2000000", "line 3: DIMENSION must be an integer from 1 to 1,000,000"),
        ("DIMENSION : 4\n", "", "no DIMENSION"),
        ("EUC_2D", "XRAY1", "line 4: EDGE_WEIGHT_TYPE must be"),
        ("NODE_COORD_SECTION\n", "", "line 5: expected a keyword"),
        ("2 3.5 0", "2 3,5 0", "line 7: expected numbers"),
        ("2 3.5 0", "2 3.5", "line 7: expected a city number and two coordinates"),
        ("2 3.5 0", "2 nan 0", "line 7: nan must be finite"),
        ("3 3.5", "2 3.5", "line 8: the city number 2 is repeated"),
        ("3 3.5", "7 3.5", "line 8: the city number 7 is not an integer from 1 to 4"),
        ("4 0.5 4\n", "", "line 8: .* after 3 cities, but DIMENSION implies 4"),
        ("EOF", "FIXED_EDGES_SECTION", "line 10: FIXED_EDGES_SECTION is not supported"),
        ("EOF", "EOF\n" + TSPLIB_TEXT, "line 11: NAME repeats line 1"),
    ],
)
def test_malformed_tsplib_file_names_its_line(write_file, old, new, message):
    with pytest.raises(ValueError, match=message):
        read_instance(write_file(TSPLIB_TEXT.replace(old, new)))


def test_asymmetric_matrix_names_its_line(write_file):
    with pytest.raises(ValueError, match="line 6: matrix must be symmetric"):
        read_tsplib(write_file(MATRIX_HEADER.format("FULL_MATRIX") + "0 1 2 3\n1 0 9 5\n2 4 0 6\n3 5 6 0"))


def test_tour_file_round_trips(tmp_path):
    write_tour(tmp_path / "a.tour", [2, 0, 1], comment="first\nEOF")
    assert (tmp_path / "a.tour").read_text().endswith("TOUR_SECTION\n3\n1\n2\n-1\nEOF\n")
    assert read_tour(tmp_path / "a.tour").tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    "text",
    [
        "0.5,0\n3.5,0\n3.5,4\n0.5,4\n",
        "1 0.5 0\n2 3.5 0\n3 3.5 4\n4 0.5 4",
        "Stops\n\nname;X (m);Y (m)\nA;0,5;0\nB;3,5;0\n\nC;3,5;4\nD;0,5;4\n",
        "y\tdemand\tx\n0\t7\t0.5\n0\t2\t3.5\n4\t9\t3.5\n4\t1\t0.5\n",
    ],
)
def test_csv_variant_gives_same_instance(write_file, text):
    path = write_file(text)
    assert read_instance(path).coordinates.tolist() == POINTS
    assert solve_tsp(path).length == 14


@pytest.mark.parametrize("columns", [None, ["lng", "lat"]])
def test_latitude_and_longitude_columns_select_haversine(write_file, columns):
    instance = read_instance(
        write_file("city,Lng,Lat\nTokyo,139.7,35.7\nQuito,-78.5,-0.2\n"), columns=columns
    )
    assert (instance.metric, instance.labels) == ("haversine", ("Tokyo", "Quito"))
    np.testing.assert_array_equal(instance.coordinates, [(35.7, 139.7), (-0.2, -78.5)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n3,oops\n5,6\n7,8\n", "line 3: y must be a finite number, got 'oops'"),
        ("x,y\n1,2\n,4\n5,6\n7,8\n", "line 3: x must be a finite number"),
        ("lat,lon\n10,20\n139,35\n", r"line 3: lat must be a latitude"),
        ("x,y,z\n1,2,3\n4,5,6\n", "3 numeric columns: x, y, z"),
        ("name,x,y\nA,1,2\nB,3,4\nTotal,4,6\n", "line 4: 'Total' is a summary row"),
    ],
)
def test_malformed_csv_file_names_its_cause(write_file, text, message):
    with pytest.raises(ValueError, match=message):
        read_instance(write_file(text))


def test_haversine_on_x_and_y_requires_the_column_order(tmp_path):
    (path := tmp_path / "stops.csv").write_text("x,y\n8,50\n9,51\n11,48\n")
    with pytest.raises(ValueError, match="--columns y x"):
        read_instance(path, metric="haversine")
    assert read_instance(path, metric="haversine", columns=["y", "x"]).coordinates[0].tolist() == [50, 8]


def test_index_column_is_no_coordinate(tmp_path):
    (path := tmp_path / "stops.csv").write_text("id,town,postcode\n1,Ulm,89073\n2,Kiel,24103\n3,Gera,7545\n")
    with pytest.raises(ValueError, match="expected 2 columns of coordinates"):
        read_instance(path)
