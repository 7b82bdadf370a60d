"""C4.5's choice of splits, written once for plain and for secret-shared contingency tables."""
