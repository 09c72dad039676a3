import html
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from bs4 import BeautifulSoup
from msgspec.structs import replace

from treevote.ensemble.certificates.certificate import Certificate
from treevote.ensemble.clustering import Clustering
from treevote.ensemble.ids import Ids
from treevote.ensemble.voting.tally import SparseTally
from treevote.protocol.job import Evidence, Options, Period
from treevote.protocol.outcome import Exclusion, LinkTraffic, Means, NodeScore, Outcome, Traffic
from treevote.report.cluster_tables import relations
from treevote.report.findings import Comparison, Findings, RadioFindings
from treevote.report.page import render_report
from treevote.report.tree_picture import draw_tree

SCRIPT = "<script>document.title='ran'</script>"
AWKWARD = ["<script>", "=1+1", '"><img src=x>', "</svg></title>", "{{ 7*7 }}", "a&amp;b", SCRIPT]


def links_of(names, fan_out=8):
    """A full tree in preorder, where node i sends 1000 (i + 1) bytes."""
    links, stack = [], [0]
    while stack:
        at = stack.pop()
        parent = names[(at - 1) // fan_out] if at else None
        links.append(LinkTraffic(names[at], parent, {"survey": 0}, {"count": 1000 * (at + 1)}))
        stack += reversed(range(fan_out * at + 1, min(fan_out * at + fan_out + 1, len(names))))
    return links


def outcome_of(votes, names=("a", "b"), **more):
    votes = np.asarray(votes)
    k = votes.shape[1]
    table = np.random.default_rng(0).integers(0, 5, (k, k)) + 50 * np.eye(k, dtype=int)
    fields = {
        "options": Options(explain=True),
        "ids": None,
        "labels": np.where(votes.any(axis=1), votes.argmax(axis=1), -1),
        "clusters": list(range(k)),
        "columns": list(range(k)),
        "tally": SparseTally.of(votes),
        "nodes": [
            NodeScore(name, k, len(votes), 0.8, at == 1, table if at < 24 else None) for at, name in enumerate(names)
        ],
        "excluded": [],
        "objective": 12,
        "evidence": [Evidence(k, 0.8), Evidence(k + 1, 0.7)],
        "notes": [],
        "traffic": Traffic(links_of(names), 0, {"survey": 1, "count": 1}),
    }
    return Outcome(**fields | more)


def rows_of(page, section):
    rows = re.split("<tr[^>]*>", page.split(f'<section id="{section}"')[1].split("</section>")[0])[1:]
    cells = (re.split("<td[^>]*>", row.split("</table>")[0])[1:] for row in rows)
    return [[BeautifulSoup(cell, "html.parser").get_text().strip() for cell in row] for row in cells if row]


@pytest.fixture
def in_browser(tmp_path):
    """Opens a page in a frame of Chromium, with no network, and reports on what was drawn."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")

    def look(page, width):
        # Without its content security policy, the page is left with escaping alone to keep it safe.
        (tmp_path / "report.html").write_text(re.sub("<meta http-equiv[^>]*>", "", page), encoding="utf-8")
        (tmp_path / "frame.html").write_text(f"""<meta charset="utf-8">
            <iframe src="report.html" width="{width}" onload="
              const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
              document.querySelector('pre').textContent = JSON.stringify({{
                title: page.title,
                active: all('script, img, iframe, link, object, [src], [href]').length,
                overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
                ids: all('code').map(each => each.textContent),
                names: all('#nodes td:first-child').map(each => each.textContent),
                tree: all('#tree svg title').map(each => each.textContent),
                drawn: all('section').filter(each => each.querySelector('svg')?.getBBox().width).map(each => each.id),
              }})"></iframe><pre></pre>""")
        flags = [
            "--headless",
            "--no-sandbox",
            "--allow-file-access-from-files",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ]
        command = [chromium, *flags, f"--user-data-dir={tmp_path}/profile", "--dump-dom", tmp_path / "frame.html"]
        dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
        return json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))

    return look


@pytest.mark.slow
def test_awkward_ids_and_names_stay_text_in_a_browser_as_narrow_as_a_phone(in_browser):
    names = AWKWARD[:-1]
    outcome = outcome_of(
        [[3, 1]] * 4 + [[1, 3]] * 3,
        names,
        ids=Ids.sort(AWKWARD)[0],
        options=Options(explain=True, weights={SCRIPT: 2}),
        excluded=[Exclusion("<script>", SCRIPT)],
        notes=[SCRIPT],
    )
    radio = RadioFindings([(SCRIPT, SCRIPT)], dict.fromkeys(names, 0.1), {})
    findings = Findings(outcome, SCRIPT, radio=radio, comparison=Comparison([SCRIPT] * 3, [[SCRIPT] * 2], []))

    seen = in_browser(render_report(findings), width=400)

    assert seen["title"] == "treevote: 2 clusters of 7 objects, from 6 nodes"
    assert seen["active"] == 0
    assert set(seen["ids"]) >= set(AWKWARD)
    assert seen["names"] == names
    assert seen["tree"][:2] == ["<script>: 1 kB, 0.1 J", "=1+1: 2 kB, 0.1 J"]
    assert seen["drawn"] == ["mapping", "together", "hierarchy", "doubt", "tree", "evidence"]
    assert seen["overflow"] == 0


def test_control_and_direction_characters_are_spelled_out():
    page = render_report(Findings(outcome_of([[1, 0], [0, 1]], ["a\u202eb", "c\x00\udcff"])))
    assert [row[0] for row in rows_of(page, "nodes")] == ["a\\u202eb", "c\\x00\\udcff"]


@pytest.mark.slow
def test_the_page_stays_small_with_400_nodes_and_a_million_objects():
    votes = np.random.default_rng(0).integers(0, 40, (1_000_000, 10), np.uint8)
    page = render_report(Findings(outcome_of(votes, [f"sensor-{at}" for at in range(400)])))
    assert len(page.encode()) < 250_000
    assert len(rows_of(page, "nodes")) == 400
    assert page.count("<circle cx") == 400


def test_each_of_500_clusters_has_its_typical_objects():
    page = render_report(Findings(outcome_of(np.eye(500, dtype=np.uint8))))
    assert [row[-1] for row in rows_of(page, "clusters")] == [str(position) for position in range(500)]
    assert len(page.encode()) < 200_000


def test_an_object_that_one_node_saw_is_less_typical_than_one_that_nine_of_ten_agree_on():
    page = render_report(Findings(outcome_of([[1, 0], [9, 1], [10, 0], [0, 0], [4, 6]])))
    assert rows_of(page, "clusters") == [["0", "3", "", "96.7%", "2 1 0"], ["1", "1", "", "60.0%", "4"]]


def test_doubts_name_the_main_rival_by_its_aligned_number():
    votes = [[9, 1, 0], [0, 10, 0], [3, 2, 5], [0, 0, 0]]
    outcome = outcome_of(votes, labels=np.array([7, 2, 4, -1]), clusters=[2, 4, 7], columns=[1, 2, 0])
    assert rows_of(render_report(Findings(outcome)), "doubt") == [
        ["2", "4", "50.0%", "", "7", "30.0%"],
        ["0", "7", "90.0%", "", "2", "10.0%"],
    ]


def test_the_certificate_the_odd_node_and_the_seed_are_shown():
    certificate = Certificate(metric="matching", objective=2000, lower_bound=1919)
    outcome = outcome_of([[1, 0], [0, 1]], certificate=certificate, options=Options(seed=1234))
    page = render_report(Findings(outcome))
    assert "No clustering can improve on this one by more than 4.1%" in page
    assert "Gap<b>4.1%</b>" in page
    assert [row[3] for row in rows_of(page, "nodes")] == ["", "odd one out"]
    assert "<dt>--seed</dt><dd>1234</dd>" in page


def test_a_layout_is_drawn_to_one_scale_with_north_up():
    places = {"a": (0, 0, 5), "b": (30, 0, 1), "c": (0, 10, 2)}
    a, b, c = draw_tree(links_of("abc"), places, {}).dots
    assert (a.y, a.x) == (b.y, c.x)
    assert b.x - a.x == pytest.approx(3 * (a.y - c.y), abs=2)
    assert b.x > a.x


@pytest.mark.parametrize("fan_out", [1, 2, 8, 1000])
@pytest.mark.parametrize("n_nodes", [1, 2, 12, 100])
def test_any_tree_is_drawn_inside_the_picture_with_its_nodes_apart(n_nodes, fan_out):
    drawing = draw_tree(links_of([f"n{at}" for at in range(n_nodes)], fan_out), {}, {})
    assert len({(dot.x, dot.y) for dot in drawing.dots}) == n_nodes
    assert all(0 < dot.x < drawing.width and 0 < dot.y < drawing.height for dot in drawing.dots)
    assert sum(path.count("M") for _, path in drawing.edges) == n_nodes - 1


def text_of(page, section):
    return BeautifulSoup(page, "html.parser").find(id=section).get_text(" ", strip=True)


def test_a_weak_cluster_leads_the_page_before_any_note():
    outcome = outcome_of([[9, 1, 0], [0, 10, 0], [4, 3, 3]], labels=np.arange(3), notes=["Same."] * 7, names=["a"])
    assert text_of(render_report(Findings(outcome)), "notes").startswith("Read this first Cluster 2 (30.0%) has low")


def test_a_firm_result_raises_no_concern_and_one_without_structure_says_so():
    firm, noise = (Findings(outcome_of([[3, 2], [0, 5]], structure=found)) for found in (True, False))
    assert firm.concerns == []
    assert "cuts of one lump" in text_of(render_report(noise), "notes")


def test_the_page_speaks_of_nodes_only_where_there_is_a_fleet():
    votes, names = [[3, 1], [0, 4], [0, 0]], [f"run-{at}" for at in range(30)]
    page = BeautifulSoup(render_report(Findings(outcome_of(votes, names, traffic=None))), "html.parser")
    assert "from 30 clusterings" in page.h1.text
    assert "node" not in page.body.get_text().lower()


def test_clusters_that_are_confused_are_neighbours_in_the_hierarchy_each_with_its_stability():
    page = render_report(Findings(outcome_of([[8, 0, 2], [0, 10, 0], [3, 0, 7]])))
    assert [row[:2] for row in rows_of(page, "hierarchy")] == [["1", "100.0%"], ["0", "68.0%"], ["2", "58.0%"]]


def test_the_heat_map_shades_each_pair_of_clusters_by_how_often_they_are_put_together():
    related = relations(outcome_of([[1, 0]] * 3 + [[0, 1]], pair_shares=[[0.9, 0.2], [0.2, 0.5]]))
    assert dict(related.patches) == {
        0.9: "M0 0h750v750H0z",
        0.2: "M750 0h250v750H750zM0 750h750v250H0z",
        0.5: "M750 750h250v250H750z",
    }


def test_classes_are_counted_by_name_against_the_clusters():
    outcome = outcome_of([[0, 1], [0, 1], [1, 0], [1, 0], [1, 0], [0, 0]])
    truth = Clustering(np.array([1, 1, 1, 2, 0, 2]), 2)
    page = render_report(Findings(outcome, classes=(truth, ["T cell", "<b>"])))
    assert rows_of(page, "classes") == [["<b>", "1", "1", ""], ["T cell", "3", "1", "2"]]


def test_weights_are_shown_with_the_share_of_those_that_are_not_listed():
    page = render_report(Findings(outcome_of([[1, 0], [0, 1]], "abc", options=Options(weights={"a": 2.5, "b": 0.5}))))
    assert [row[:2] for row in rows_of(page, "nodes")] == [["a", "2.5"], ["b", "0.5"], ["c", "1"]]
    assert "1 for c, which --weights does not list: 25.0% of the vote" in text_of(page, "figures")


def test_the_evidence_covers_every_number_tried_and_names_the_other_levels():
    evidence = [Evidence(k, 1 / k) for k in range(2, 60)]
    page = render_report(Findings(outcome_of([[1, 0], [0, 1]], evidence=evidence, other_levels=[7, 31])))
    assert len(BeautifulSoup(page, "html.parser").select("#evidence circle")) == 58
    assert "7 and 31 clusters also fit" in text_of(page, "evidence")


def test_a_run_with_windows_shows_its_states_by_name_with_their_means():
    outcome = outcome_of(
        [[1, 0]] * 18 + [[0, 1]] * 6,
        ids=Ids.sort([f"2026-03-01T{hour:02}:00:00Z" for hour in range(24)])[0],
        options=Options(period=Period(3_600_000)),
        voters=np.full(24, 2),
        means=[Means("a", ["co2", "lux"], [[412.25, None], [-1200.0, 3.0]])],
    )
    page = render_report(Findings(replace(outcome, names={1: "<b>x</b>"})))
    assert "state 0 75.0% 1 <b>x</b> 25.0%" in text_of(page, "timeline")
    assert "Hours of the day" in text_of(page, "timeline")
    assert rows_of(page, "means") == [["a", "co2", "412.2", "-1,200"], ["a", "lux", "–", "3"]]


@pytest.mark.parametrize("places", [{}, {"a": (0, 0), "b": (1, 1), "c": (2, 0), "d": (4, 3)}])
def test_a_coordinator_with_several_children_is_drawn_apart_with_a_link_to_each(places):
    links = [LinkTraffic(name, "a" if name == "b" else None, {}, {"count": 9}) for name in "abcd"]
    drawing = draw_tree(links, places, {})
    assert len({drawing.sink, *((dot.x, dot.y) for dot in drawing.dots)}) == 5
    assert sum(path.count("M{} {}".format(*drawing.sink)) for _, path in drawing.edges) == 3
