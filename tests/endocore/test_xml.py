import zipfile

import pytest
from support.layouts import put, refusal

from endocore.io import xml


def test_text_and_attributes_are_read(tmp_path):
    root = xml.read_xml(
        put(tmp_path / "a.xml", '\n<?xml version="1.0"?><a n="1"><b> é&amp; </b></a>')
    )
    assert (root.get("n"), xml.text_of(root, "b"), xml.text_of(root, "c", "none")) == (
        "1",
        "é&",
        "none",
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]><a>&y;</a>', "DOCTYPE"),
        ('<!DOCTYPE a [<!ENTITY x SYSTEM "other.txt">]><a>&x;</a>', "DOCTYPE"),
        ("<a>" * 300 + "</a>" * 300, "500 tags"),
        ("<a><b></a>", "not valid XML"),
        ("", "not valid XML"),
    ],
)
def test_entities_excess_and_damage_are_refused(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(xml, "MAX_XML_TAGS", 500)
    assert message in refusal(xml.read_xml, put(tmp_path / "a.xml", content))


def test_an_archive_is_judged_by_its_unpacked_size(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.xml", "<a>" + " " * 100_000 + "</a>")
    assert xml.read_zipped_xml(tmp_path / "a.zip", "a.xml").tag == "a"
    monkeypatch.setattr(xml, "MAX_XML_BYTES", 10_000)
    assert "limit" in refusal(xml.read_zipped_xml, tmp_path / "a.zip", "a.xml")
