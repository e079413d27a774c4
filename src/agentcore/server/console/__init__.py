"""The operators' pages: HTML and SVG made on the server, with one small script that keeps them current."""
