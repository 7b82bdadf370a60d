"""Naive Bayes as a SQL expression."""

import math

import numpy as np
from sqlglot import exp

from ppdm_net.arrays import FloatArray
from ppdm_net.errors import InputError
from ppdm_net.tasks import sql
from ppdm_net.tasks.model import TIE_BREAK_STEP
from ppdm_net.tasks.naive_bayes.model import (
    MIN_LOG_LIKELIHOOD_RATIO,
    BinnedLikelihood,
    CategoricalLikelihood,
    GaussianLikelihood,
    NaiveBayesModel,
    compute_code_scores,
)
from ppdm_net.tasks.sql import SqlBuilder

_MAX_GAUSSIAN_TERMS = 20_000  # Each class's score repeats the others', so their number is quadratic in the classes.


def _build_gaussian_scores(builder: SqlBuilder, name: str, means: FloatArray, deviations: FloatArray) -> list[exp.Expr]:
    def build_log_likelihood(class_index: int) -> exp.Expr:
        offset = sql.add_terms(builder.get_number(name), -float(means[class_index]))
        z_score = sql.multiply_terms(offset, 1 / float(deviations[class_index]))
        return sql.add_terms(sql.multiply_terms(-0.5, z_score, z_score.copy()), -math.log(deviations[class_index]))

    log_likelihoods = [sql.replace_null(build_log_likelihood(index), 0.0) for index in range(len(means))]
    return [  # The floor is relative to the most likely class. Subtracting that first keeps the other columns' digits.
        sql.select_maximum(
            sql.add_terms(score, sql.multiply_terms(-1.0, sql.select_maximum(*log_likelihoods))),
            MIN_LOG_LIKELIHOOD_RATIO,
        )
        for score in log_likelihoods
    ]


def build_prediction(model: NaiveBayesModel, builder: SqlBuilder) -> exp.Expr:
    gaussian_count = sum(isinstance(likelihood, GaussianLikelihood) for likelihood in model.columns)
    if gaussian_count * len(model.classes) ** 2 > _MAX_GAUSSIAN_TERMS:
        raise InputError(
            f"For SQL, numeric columns times the square of the classes may be at most {_MAX_GAUSSIAN_TERMS:,}."
        )
    terms_by_class: list[list[sql.Term]] = [
        [prior] for prior in np.maximum(model.compute_log_priors()[:, 0], -1e300).tolist()
    ]
    for field, likelihood in zip(model.fields, model.columns, strict=True):
        scores = []
        if isinstance(likelihood, CategoricalLikelihood):
            all_values = likelihood.compute_scores(model.smoothing).tolist()
            scores = [
                builder.look_up_category(field.name, likelihood.categories, values, default)
                for *values, default in all_values
            ]
        elif isinstance(likelihood, BinnedLikelihood):
            conditions = likelihood.list_conditions(field.name)
            all_values = compute_code_scores(likelihood.counts, model.smoothing).tolist()
            scores = [
                sql.select_case(list(zip(map(builder.test_condition, conditions), values, strict=True)), 0.0)
                for values in all_values
            ]
        elif parameters := likelihood.get_parameters(model.min_count):
            scores = _build_gaussian_scores(builder, field.name, *parameters)
        for terms, score in zip(terms_by_class, scores, strict=False):
            terms.append(score)
    totals = [sql.add_terms(*terms) for terms in terms_by_class]
    if len(totals) == 2:
        return builder.select_by_margin(sql.add_terms(totals[1], sql.multiply_terms(-1.0, totals[0])), TIE_BREAK_STEP)
    return builder.select_by_scores(totals, TIE_BREAK_STEP)
