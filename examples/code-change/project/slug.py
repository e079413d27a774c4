def slug(title: str) -> str:
    """The part of a URL that names a page with this title."""
    return title.lower().replace(" ", "-")
