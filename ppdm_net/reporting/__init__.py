"""Reports and models as text, tables, figures and HTML."""
