"""A logistic regression as a SQL expression."""

from sqlglot import exp

from ppdm_net.tasks import sql
from ppdm_net.tasks.logistic_regression.model import CategoryEffect, RegressionModel
from ppdm_net.tasks.model import TIE_BREAK_STEP
from ppdm_net.tasks.sql import SqlBuilder


def build_prediction(model: RegressionModel, builder: SqlBuilder) -> exp.Expr:
    terms: list[sql.Term] = [model.intercept.estimate]
    for field, effect in zip(model.fields, model.effects, strict=True):
        if isinstance(effect, CategoryEffect):
            *logits, default = effect.get_level_logits()
            terms.append(builder.look_up_category(field.name, effect.levels, logits, default))
        else:
            number = sql.replace_null(builder.get_number(field.name), effect.mean)
            if effect.bounds:  # The negations make a minimum of the maximum.
                lower_bound, upper_bound = effect.bounds
                number = sql.multiply_terms(-1.0, sql.select_maximum(sql.multiply_terms(-1.0, number), -upper_bound))
                number = sql.select_maximum(number, lower_bound)
            terms.append(sql.multiply_terms(effect.coefficient.estimate, number))
    return builder.select_by_margin(sql.add_terms(*terms), TIE_BREAK_STEP)
