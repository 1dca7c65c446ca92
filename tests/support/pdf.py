"""Reads PDF reports."""

import io

import pypdf


def read_pages(content):
    return pypdf.PdfReader(io.BytesIO(content)).pages


def extract_page_texts(content):
    """Return each page's text with whitespace collapsed."""
    return [" ".join(page.extract_text().split()) for page in read_pages(content)]
