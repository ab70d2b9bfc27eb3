"""Reads a page back into a tree."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder


class _Tree(HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag == "meta":
            self.builder.end(tag)

    def handle_endtag(self, tag):
        self.builder.end(tag)

    def handle_data(self, text):
        self.builder.data(text)


def parsed(path):
    tree = _Tree()
    tree.feed(path.read_text("utf-8").partition("\n")[2].rstrip())
    return tree.builder.close()


def text(element):
    return "".join(element.itertext())


def having(element, name):
    return [each for each in element.iter() if name in each.get("class", "").split()]
