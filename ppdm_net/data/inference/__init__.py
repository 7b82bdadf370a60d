"""Type inference: raw cells become numbers, dates or categories, or an error that names the cell."""
