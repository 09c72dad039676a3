import pytest

from treevote.errors import InputError
from treevote.files.inputs.node_tables import read_layout, read_links, read_weights


@pytest.mark.parametrize(
    "text",
    [
        "node,x,y\nküche,1.5,2\n007,1200.25,-3.125\n",
        "küche,1.5,2\n007,1200.25,-3.125\n",
        "Y (m),X (m),Name,Floor\n2,1.5,küche,1\n-3.125,1200.25,007,1\n",
        "Site plan;;\n\nNode;X;Y\r\nküche;1,5;2\r\n007;1.200,25;-3,125\r\n",
        "node;x;y\nküche;1,5;2\n007;1\xa0200,25;-3,125\n",
        'node,x,y\nküche,1.5,2\n007,"1,200.25",-3.125\n',
        ",node,x,y,z\n0,küche,1.5,2,\n1,007,1.20025e3,-3.125,\n",
        "node x y\nküche 1.5 2\n007 1200.25 -3.125\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_layout_reads_the_same_however_it_is_saved(text, encoding, save):
    assert read_layout(save(text.encode(encoding))) == {"küche": (1.5, 2), "007": (1200.25, -3.125)}


def test_a_layout_may_have_heights_and_numbered_nodes(save):
    assert read_layout(save("1,21,23,0\n2,24,20,3\n")) == {"1": (21, 23, 0), "2": (24, 20, 3)}


@pytest.mark.parametrize("text", ["node,weight\na,1\nb,0.5\n", "a,1\nb,0.5\n", "Weight;Clustering\n1;a\n0,5;b\n"])
def test_weights_are_read_by_node(text, save):
    assert read_weights(save(text)) == {"a": 1, "b": 0.5}


def test_a_thousands_point_is_told_from_a_decimal_one_by_the_rest_of_the_table(save):
    assert read_weights(save("node;weight\na;1.200\nb;0,5\n")) == {"a": 1200, "b": 0.5}
    assert read_weights(save("node;weight\na;1.200\nb;0.5\n")) == {"a": 1.2, "b": 0.5}


@pytest.mark.parametrize(
    "header",
    ["", "from,to\n", "Source,Target\n", "node1,node2\n", "von,nach\n", "Radio links\n\nfrom,to\n", "a,z\n-,-\n"],
)
def test_links_are_read_with_any_header_or_none(header, save):
    assert read_links(save(header + "hub,b\nb,c\nc,d\n")) == [("hub", "b"), ("b", "c"), ("c", "d")]


@pytest.mark.parametrize("header", ["", "a,b\n"])
def test_nodes_named_like_a_header_are_not_one(header, save):
    links = [("node-01", "node-02"), ("node-02", "node-03"), ("node-04", "node-05")]
    assert read_links(save(header + "".join(f"{one},{other}\n" for one, other in links))) == links
    assert read_links(save("node-01,node-02\n")) == links[:1]


def test_links_are_found_among_other_columns(save):
    assert read_links(save("rssi,to,from\n-70,b,a\n-80,c,b\n")) == [("a", "b"), ("b", "c")]
    assert read_links(save("a,b\n")) == [("a", "b")]


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_weights, "node,weight\na,1\nb,-2\n", 'line 3: the weight of "b" is negative'),
        (read_weights, "node,weight\na,1\nb,\n", 'line 3: column "weight" has no number'),
        (read_weights, "node,weight\na,1\nb,inf\n", "line 3: .* has no number"),
        (read_weights, "node,weight\na,1\nb,heavy\nc,2\n", "line 3: .* not a number"),
        (read_weights, "node,weight\na,1\na,2\n", 'line 3: node "a" appears again'),
        (read_weights, 'node,weight\na,"1,200"\nb,3\n', "line 2: .* about one or a thousand"),
        (read_weights, "node,weight\na,1\nb,0,5\nc,2\n", "line 3: .* past the last column"),
        (read_weights, "node,weight\na,1,5\nb,0,5\nc,2,5\n", "decimal comma"),
        (read_layout, "node,x\na,1\nb,2\n", "needs the columns node,x,y"),
        (read_layout, "node,lat,lon\na,48.1,11.5\nb,48.2,11.6\n", "metres"),
        (read_links, "from,to\na,b\nb,\n", "line 3: a link needs a node at each end"),
    ],
)
def test_a_bad_table_is_refused_with_the_line_and_the_cause(read, text, cause, save):
    with pytest.raises(InputError, match=cause):
        read(save(text))
