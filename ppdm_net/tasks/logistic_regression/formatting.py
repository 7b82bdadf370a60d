"""A regression's coefficients in the layout of a paper."""

from ppdm_net.tasks.logistic_regression.model import RegressionModel, format_term
from ppdm_net.tasks.model import FormattedTable
from ppdm_net.text import format_p_value


def format_coefficient_table(model: RegressionModel) -> FormattedTable:
    frame = model.to_dataframe()
    has_errors = model.intercept.std_error is not None
    rows = []
    for term, estimate, error, odds_ratio, lower_bound, upper_bound, p_value in frame.iter_rows():
        row = [term, f"{estimate:.4g}", f"{odds_ratio:.4g}"]
        if has_errors:
            row += [f"{error:.3g}", f"{lower_bound:.4g} to {upper_bound:.4g}", format_p_value(p_value)]
        rows.append(row)
    header = ["term", "estimate", "odds ratio", *(["standard error", "95% CI of the ratio", "p"] if has_errors else [])]
    references = [format_term(name, levels[0]) for name, levels in model.get_known_categories().items() if levels[1:]]
    footer = f"The odds are of {model.target} = {model.classes[1]}, against {model.classes[0]}."
    return FormattedTable(
        header, rows, f"{footer} Reference levels: {', '.join(references)}." if references else footer
    )
